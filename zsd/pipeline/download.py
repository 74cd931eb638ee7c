"""The `download` stage: fetch the missing raw data, and hash every input that DVC cannot see.

It always runs. A later stage reruns only if a hash that it depends on has changed.
"""

import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import zsd.data.shapes
from zsd.config.project import ProjectConfig
from zsd.data.downloads import download_archive
from zsd.data.results import list_results_files
from zsd.data.sources import build_manifest
from zsd.data.unlabeled import list_directory_images
from zsd.embeddings.sources import list_source_files
from zsd.utils.file_cache import FileResultCache, open_file_result_cache
from zsd.utils.files import read_record, write_record
from zsd.utils.hashing import compute_hash, hash_file, hash_source_code
from zsd.utils.hub import list_local_model_files
from zsd.utils.workspace import resolve_user_path


def download_inputs(config: ProjectConfig) -> None:
    dataset = config.dataset_config
    paths = config.paths
    if dataset.generated:
        _generate_shapes_if_stale(config.data_directory)
    for name in dataset.archives:
        download_archive(config.download[name], config.data_directory)
    for source in config.vector_sources.values():
        list_source_files(source, config.data_directory)  # downloads a released file

    with open_file_result_cache(paths.file_hash_cache) as cache:
        unlabeled_files = list_directory_images(config.unlabeled_config, config.data_directory)
        manifest = build_manifest(
            dataset.annotation_sources, config.data_directory, cache, unlabeled_files
        )
        file_hashes = _hash_named_files(config, cache)
    manifest.save(paths.manifest)

    def select_hashes(names: Iterable[str]) -> dict[str, str]:
        return {name: file_hashes[name] for name in names if name in file_hashes}

    stage_inputs = {
        "vectors": {
            "sources": config.vector_sources,
            "files": select_hashes(config.vector_sources.values()),
        },
        "backbone": select_hashes(encoder.weights for encoder in config.backbone_config.encoders),
        "preset": select_hashes([config.preset_config.weights]),
        "reference": select_hashes([config.reference.weights]),
        "files": file_hashes,
    }
    for name, inputs in stage_inputs.items():
        write_record(paths.get_input_hashes(name), {"sha256": inputs})


def _generate_shapes_if_stale(directory: Path) -> None:
    version_path = directory / "generator.json"
    version = {"sha256": hash_source_code(zsd.data.shapes)}
    if not version_path.is_file() or read_record(version_path) != version:
        shutil.rmtree(directory, ignore_errors=True)
        zsd.data.shapes.generate_shapes(directory)
        write_record(version_path, version)


def _hash_named_files(config: ProjectConfig, cache: FileResultCache) -> dict[str, str]:
    """Hash each local vector source, weights directory and results file that params.yaml names.

    Those of unselected backbones and presets are included, to check their stored rows.
    """
    sources = [*config.dataset_config.vectors.values(), *config.vector_sources.values()]
    weights = [
        *(encoder.weights for entry in config.backbones.values() for encoder in entry.encoders),
        *(preset.weights for preset in config.presets.values()),
        config.reference.weights,
    ]
    files = {
        name: list_source_files(name, config.data_directory, download=False) for name in sources
    }
    files |= {name: list_local_model_files(name) for name in weights}
    for external in config.external.values():
        if external.dataset == config.dataset:
            files[external.detections] = list_results_files(resolve_user_path(external.detections))

    def hash_contents(paths: list[Path]) -> str:
        """Include the names, which give the classes of a directory of VOC results."""
        return compute_hash({p.name: cache.get_or_compute(p, partial(hash_file, p)) for p in paths})

    return {name: hash_contents(paths) for name, paths in sorted(files.items()) if paths}
