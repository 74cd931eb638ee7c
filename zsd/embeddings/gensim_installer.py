"""Building gensim, which has no wheel for Python 3.14 and so needs a C++ compiler."""

import importlib
import logging
import os
import subprocess
import sys
import tarfile
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from zsd.utils.errors import InputError

logger = logging.getLogger(__name__)

GENSIM_VERSION = "4.4.0"
AUTO_INSTALL_VARIABLE = "ZSD_AUTO_INSTALL"
"""`./run` sets it, since that script owns its environment. No other is changed unasked."""

# The source release lacks the Cython file of gensim's spelling index, which zsd does not use.
_REMOVED_LINES = {
    "setup.py": "fastss",
    "gensim/similarities/__init__.py": "import LevenshteinSimilarityIndex",
}


def require_gensim(source: Path | str) -> None:
    """Make gensim importable for reading `source`, or raise `InputError`."""
    if find_spec("gensim"):
        return
    if not os.environ.get(AUTO_INSTALL_VARIABLE):
        raise InputError(f"{source}: needs gensim, which is missing; run `zsd install-gensim`")
    logger.info("%s needs gensim; building it once", source)
    install_gensim()


def install_gensim() -> None:
    """Build gensim from its source release, and install it into the running Python."""
    with TemporaryDirectory() as directory:
        requirement = f"gensim=={GENSIM_VERSION}"
        _run_pip("download", "--no-deps", "--no-binary", "gensim", "--dest", directory, requirement)
        source_directory = Path(directory, f"gensim-{GENSIM_VERSION}")
        with tarfile.open(f"{source_directory}.tar.gz") as archive:
            archive.extractall(directory, filter="data")
        _patch_source(source_directory)
        _run_pip("install", str(source_directory))
    importlib.invalidate_caches()


def _patch_source(directory: Path) -> None:
    for path in list((directory / "gensim").rglob("*")):
        if path.suffix in (".c", ".cpp"):  # too old to compile; Cython generates them again
            path.unlink()
    for name, removed_text in _REMOVED_LINES.items():
        lines = (directory / name).read_text("utf-8").splitlines(keepends=True)
        kept_lines = [line for line in lines if removed_text not in line]
        (directory / name).write_text("".join(kept_lines), "utf-8")


def _run_pip(*arguments: str) -> None:
    environment = os.environ | {"CFLAGS": "-O0", "CXXFLAGS": "-O0"}  # zsd trains nothing with it
    command = [sys.executable, "-m", "pip", *arguments]
    exit_code = subprocess.call(command, env=environment, stdout=sys.__stderr__)
    if exit_code != 0:
        raise InputError(
            f"gensim: `pip {arguments[0]}` exited with {exit_code}. The build needs a C++ compiler "
            "and access to PyPI"
        )
