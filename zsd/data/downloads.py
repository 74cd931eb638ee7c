"""Downloading files with checksum verification, and extracting archives safely."""

import hashlib
import logging
import shutil
import tarfile
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock

from zsd.config.dataset import ArchiveConfig
from zsd.utils.errors import InputError
from zsd.utils.files import annotate_disk_full_error

logger = logging.getLogger(__name__)


def download_archive(archive: ArchiveConfig, data_directory: Path) -> None:
    """Download and extract `archive`, unless `archive.provides` exists in `data_directory`.

    Existing files are never overwritten.
    """
    provided_path = data_directory / archive.provides
    if provided_path.exists():
        return
    filename = Path(urlsplit(archive.url).path).name
    data_directory.mkdir(parents=True, exist_ok=True)
    with annotate_disk_full_error(data_directory), FileLock(data_directory / ".unpack.lock"):
        if provided_path.exists():  # another process extracted it while this one waited
            return
        archive_path = download_file(archive.url, data_directory / filename, archive.md5)
        staging_directory = data_directory / f".{filename}.unpacking"
        shutil.rmtree(staging_directory, ignore_errors=True)
        try:
            logger.info("unpacking %s", archive_path)
            _extract_archive(archive_path, staging_directory / archive.into)
            staged_path = staging_directory / archive.provides
            if not staged_path.exists():
                raise InputError(f"{archive_path}: does not contain {archive.provides}")
            _merge_directory(staging_directory, data_directory, last_path=staged_path)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


def download_file(url: str, path: Path, md5: str) -> Path:
    """Download `url` to `path` unless that exists, verify it against `md5`, and return `path`.

    An interrupted download resumes at the next call.
    """
    if path.exists():
        if _compute_md5(path) != md5:
            raise InputError(
                f"{path}: truncated or not the file at {url}; move or delete it and retry"
            )
        return path

    from zsd.data.http_transfer import fetch_with_retries  # `requests` is slow to import

    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f"{path.name}.part")
    with annotate_disk_full_error(partial_path), FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists():  # another process downloaded it while this one waited
            return path
        fetch_with_retries(url, partial_path, path, lambda: _compute_md5(partial_path) == md5)
        actual_md5 = _compute_md5(partial_path)
        if actual_md5 != md5:
            partial_path.unlink()
            raise InputError(
                f"{url}: sent a corrupt or different file: md5 {actual_md5}, expected {md5}"
            )
        partial_path.replace(path)
    return path


def _compute_md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _extract_archive(archive_path: Path, output_directory: Path) -> None:
    """Extract a zip or tar file.

    No member is written outside `output_directory`: zipfile strips `..` from its path, and
    tarfile's "data" filter rejects it.
    """
    try:
        if archive_path.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive_path) as zip_file:
                zip_file.extractall(output_directory)
        else:
            with tarfile.open(archive_path) as tar_file:
                tar_file.extractall(output_directory, filter="data")
    except (tarfile.TarError, zipfile.BadZipFile) as error:
        raise InputError(f"{archive_path}: cannot be extracted safely ({error})") from None


def _merge_directory(source_directory: Path, target_directory: Path, last_path: Path) -> None:
    """Move the entries that `target_directory` lacks from `source_directory`, recursively.

    `last_path` is moved last, so its presence in the target shows that the merge is complete.
    """
    deferred_paths = {last_path, *last_path.parents}
    for source_path in sorted(source_directory.iterdir(), key=lambda path: path in deferred_paths):
        target_path = target_directory / source_path.name
        if not target_path.exists():
            source_path.rename(target_path)
        elif source_path.is_dir():
            _merge_directory(source_path, target_path, last_path)
