"""The `data` stage: the annotations of each source, with no test image among the training ones."""

from dataclasses import replace

import numpy as np

from detector.config import DATA_DIRECTORY, MANIFEST_PATH, DataConfig, read_section
from zsd.config.loader import load_project_config
from zsd.data.box_repair import select_trainable_images
from zsd.data.downloads import download_archive
from zsd.data.duplicates import find_test_copies
from zsd.data.image_dataset import ImageDataset
from zsd.data.manifest import Manifest
from zsd.data.sources import build_manifest, read_sources
from zsd.structures.annotations import Annotations
from zsd.structures.class_names import convert_to_phrase
from zsd.utils.errors import run_command
from zsd.utils.workspace import get_data_directory


def write_annotations() -> None:
    config = read_section("data", DataConfig)
    data_directory = get_data_directory()
    for name in config.archives:
        download_archive(load_project_config().download[name], data_directory)
    train_sources = config.parse_sources("train")
    test_sources = config.parse_sources("test")
    manifest = build_manifest([*train_sources.values(), *test_sources.values()], data_directory)
    manifest.save(MANIFEST_PATH)

    test_files = []
    for name, source in test_sources.items():
        test = read_sources([source], data_directory, manifest)
        test_files += test.image_files
        _save_annotations(test, "test", name)
    for name, source in train_sources.items():
        train = read_sources([source], data_directory, manifest)
        copies = find_test_copies(train.image_files, test_files, manifest, data_directory)
        is_copy = np.array([file in copies for file in train.image_files])
        train, _ = select_trainable_images(train.select_images(~is_copy))
        _save_annotations(train, "train", name)


def load_annotations(subset: str) -> dict[str, Annotations]:
    """Return the annotations of each source of `subset`, which is "train" or "test"."""
    paths = sorted((DATA_DIRECTORY / subset).glob("*.safetensors"))
    return {path.stem: Annotations.load(path) for path in paths}


def open_images(annotations: Annotations) -> ImageDataset:
    manifest = Manifest.load(MANIFEST_PATH)
    return ImageDataset.from_manifest(annotations, manifest, get_data_directory())


def _save_annotations(annotations: Annotations, subset: str, name: str) -> None:
    """Classes are saved under COCO's names, so that the sources agree."""
    renamed = replace(annotations, classes=list(map(convert_to_phrase, annotations.classes)))
    renamed.save(DATA_DIRECTORY / subset / f"{name}.safetensors")


if __name__ == "__main__":
    run_command(write_annotations)
