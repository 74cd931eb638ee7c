"""Exporting detections as COCO results, with the image and category ids of a dataset."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zsd.data.file_lookup import PathIndex
from zsd.data.readers import detect_format, load_dataset
from zsd.data.subsets import standardize_subset_name
from zsd.structures.class_names import match_classes
from zsd.structures.detections import Detections
from zsd.utils.errors import InputError


class CocoResultsExporter:
    """Converts detections on `image_paths` and `classes` to the ids of the dataset at `path`.

    `subset` defaults to "val", or for VOC to all images. The attribute `image_sizes` has the
    annotated width and height of each of `image_paths`.
    """

    def __init__(
        self, path: Path, subset: str | None, image_paths: Sequence[Path], classes: Sequence[str]
    ) -> None:
        default_subset = None if detect_format(path) == "voc" else "val"
        annotations = load_dataset(path, subset=subset or default_subset).annotations
        image_indices = _match_images(image_paths, annotations.image_files, path)
        # One name at a time, because `match_classes` drops duplicates.
        class_names = [match_classes([name], annotations.classes, str(path))[0] for name in classes]
        labels = annotations.get_labels(class_names)
        self._image_ids = [_parse_id(annotations.image_ids[index]) for index in image_indices]
        self._category_ids = [_parse_id(annotations.class_ids[label]) for label in labels]
        self.image_sizes: list[Sequence[int]] = annotations.image_sizes[image_indices].tolist()

    def convert_detections(self, detections: Detections) -> list[dict[str, Any]]:
        """Return the entries of a COCO results file for `detections`."""
        return [
            {
                "image_id": self._image_ids[image_index],
                "category_id": self._category_ids[label],
                "bbox": box_xywh,
                "score": score,
            }
            for image_index, label, box_xywh, score in detections.iterate_rows()
        ]


def _match_images(image_paths: Sequence[Path], dataset_files: list[str], path: Path) -> list[int]:
    """Return the index of each of `image_paths` in `dataset_files`, of the dataset at `path`.

    Images are matched by filename. Among several, the longest common path suffix wins.
    """
    path_index = PathIndex(dataset_files)
    paths_by_index: dict[int, Path] = {}
    matched_indices = []
    for image_path in image_paths:
        matches = path_index.find_matches(str(image_path.absolute()))
        if len(matches) != 1:
            raise InputError(f"{path}: has {len(matches) or 'no'} images named {image_path.name!r}")
        dataset_file = Path(dataset_files[matches[0]])
        if _is_in_other_subset(image_path, dataset_file):
            raise InputError(
                f"{path}: its image named {image_path.name!r} is {dataset_file}, not {image_path}; "
                "choose that image's subset with --subset or --ids"
            )
        other_path = paths_by_index.setdefault(matches[0], image_path)
        if other_path != image_path:
            raise InputError(f"{path}: {other_path} and {image_path} both match {dataset_file}")
        matched_indices.append(matches[0])
    return matched_indices


def _is_in_other_subset(image_path: Path, dataset_file: Path) -> bool:
    """Return whether the paths differ only in a directory that names different subsets."""
    part_pairs = zip(image_path.resolve().parts, dataset_file.resolve().parts, strict=False)
    differences = [pair for pair in part_pairs if pair[0] != pair[1]]
    if len(differences) != 1:
        return False
    subsets = set(map(standardize_subset_name, differences[0]))
    return None not in subsets and len(subsets) == 2


def _parse_id(text: str) -> int | str:
    """Return an integer if that loses nothing, because pycocotools distinguishes 5 from "5"."""
    if text.isdecimal() and str(int(text)) == text:
        return int(text)
    return text
