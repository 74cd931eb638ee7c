"""The `annotations` job: reading annotations and dropping the images with unseen objects.

zsd builds the whole split, with its box repairs and its audit. The peers only read and filter.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from pycocotools.coco import COCO
from torchvision.datasets import VOCDetection

from benchmarks.synthetic_data import write_coco_annotations, write_voc_annotations
from benchmarks.timing import Timing, run_python, time_repeated_calls
from zsd.config.dataset import DatasetConfig
from zsd.data.readers import read_annotations
from zsd.data.splits import build_split

_COCO_IMAGE_COUNTS = (5000, 82_783)  # the larger is the size of train2014
_VOC_IMAGE_COUNTS = (500, 16_551)  # the larger is the size of VOC 2007 and 2012 trainval
_UNSEEN_CLASSES = ["car", "dog", "bus", "train"]
_TEST_IMAGE_COUNT = 50  # the first images form the test set


def time_annotations(temporary_directory: Path) -> Iterator[Timing]:
    """Time splitting and inspecting synthetic COCO and VOC annotations."""
    for image_count in _COCO_IMAGE_COUNTS:
        path = temporary_directory / "annotations.json"
        write_coco_annotations(path, image_count, with_segmentation=True)
        dataset_label = f"{image_count} COCO"
        yield _time_split(path, dataset_label, "pycocotools", _split_with_pycocotools)
        yield _time_inspect_command(path, dataset_label)
    for image_count in _VOC_IMAGE_COUNTS:
        path = temporary_directory / f"voc_{image_count}"
        write_voc_annotations(path, image_count)
        dataset_label = f"{image_count} VOC"
        yield _time_split(path, dataset_label, "torchvision's VOC parser", _split_with_torchvision)
        yield _time_inspect_command(path, dataset_label)


def _time_split(
    path: Path, dataset_label: str, peer: str, split_with_peer: Callable[[Path], int]
) -> Timing:
    """Time zsd and `split_with_peer` on `path`. Each returns its number of training images."""
    seconds, image_count = time_repeated_calls(partial(_split_with_zsd, path))
    peer_seconds, peer_image_count = time_repeated_calls(partial(split_with_peer, path))
    if image_count != peer_image_count:
        raise RuntimeError(
            f"zsd keeps {image_count} training images, but {peer} keeps {peer_image_count}"
        )
    return Timing(f"read and split {dataset_label} images (Python)", seconds, peer, peer_seconds)


def _time_inspect_command(path: Path, dataset_label: str) -> Timing:
    arguments = ["-m", "zsd", "inspect", path, "--unseen", ",".join(_UNSEEN_CLASSES), "--json"]
    seconds, _ = time_repeated_calls(partial(run_python, *arguments))
    return Timing(f"inspect {dataset_label} images (command line)", seconds)


def _split_with_zsd(path: Path) -> int:
    annotations = read_annotations(path)
    is_test_image = np.arange(annotations.image_count) < _TEST_IMAGE_COUNT
    split, _ = build_split(
        train=annotations.select_images(~is_test_image),
        test=annotations.select_images(is_test_image),
        extra_sets=[],
        image_hashes={file: file for file in annotations.image_files},  # no image file exists
        config=DatasetConfig(train=[], test=[], unseen=_UNSEEN_CLASSES),
        error_context=str(path),
    )
    return split.train.image_count


def _split_with_pycocotools(path: Path) -> int:
    with redirect_stdout(io.StringIO()):
        coco = COCO(path)
    dropped_image_ids = set()
    for category_id in coco.getCatIds(_UNSEEN_CLASSES):
        dropped_image_ids.update(coco.getImgIds(catIds=category_id))
    train_annotations = [
        coco.imgToAnns[image_id]
        for image_id in sorted(coco.imgs)[_TEST_IMAGE_COUNT:]
        if image_id not in dropped_image_ids
    ]
    return len(train_annotations)


def _split_with_torchvision(directory: Path) -> int:
    annotations = [
        VOCDetection.parse_voc_xml(ElementTree.parse(path).getroot())["annotation"]
        for path in sorted(directory.glob("Annotations/*.xml"))
    ]
    train_annotations = [
        annotation
        for annotation in annotations[_TEST_IMAGE_COUNT:]
        if all(instance["name"] not in _UNSEEN_CLASSES for instance in annotation["object"])
    ]
    return len(train_annotations)
