"""Reading annotations in any supported format.

The YOLO reader is imported on demand, because the other formats need neither Pillow nor PyYAML.
"""

import logging
import re
from pathlib import Path
from typing import Literal

from zsd.data.coco import load_coco
from zsd.data.coco_layout import find_coco_files, select_coco_files
from zsd.data.file_lookup import list_filenames, list_subdirectories
from zsd.data.loaded_dataset import LoadedDataset
from zsd.data.problems import format_problem, summarize_problems
from zsd.data.subsets import TRAINING_SUBSETS, standardize_subset_name
from zsd.data.voc import list_voc_files, load_voc
from zsd.data.voc_layout import is_voc_directory
from zsd.structures.annotations import Annotations
from zsd.utils.errors import InputError
from zsd.utils.files import read_bytes
from zsd.utils.limits import require_class_count

logger = logging.getLogger(__name__)

AnnotationFormat = Literal["coco", "voc", "yolo"]

_FORMATS_BY_SUFFIX: dict[str, AnnotationFormat] = {
    ".json": "coco",
    ".txt": "voc",
    ".yaml": "yolo",
    ".yml": "yolo",
    ".data": "yolo",
    ".names": "yolo",
    ".labels": "yolo",
}
_YOLO_NAMES_FILES = ("classes.txt", "obj.names", "_darknet.labels", "labels/classes.txt")
_YAML_NAMES_KEY = re.compile(rb"""(?m)(?:^|\xef\xbb\xbf|[{,] *)["']?names["']? *:""")


def load_dataset(
    path: Path, image_directory: Path | None = None, subset: str | None = None
) -> LoadedDataset:
    """Read the dataset directory, COCO JSON file, VOC image list or YOLO data.yaml at `path`.

    `image_directory` applies only to COCO and VOC. `subset` defaults to all subsets, and does not
    apply to a COCO file or an image list, which is one subset already.
    """
    annotation_format = detect_format(path)
    if annotation_format == "coco":
        paths = select_coco_files(path, subset)
        if path.is_dir():
            logger.info("reading %s", ", ".join(map(str, paths)))
        dataset = load_coco(paths, image_directory)
    elif annotation_format == "voc":
        dataset = load_voc(path, image_directory, subset)
    else:
        from zsd.data.yolo import load_yolo

        dataset = load_yolo(
            _find_yolo_config(path) or path, subset, path if path.is_dir() else None
        )
    require_class_count(len(dataset.annotations.classes), path)
    return dataset


def read_annotations(
    path: Path, image_directory: Path | None = None, subset: str | None = None
) -> Annotations:
    """Return the annotations of `load_dataset`, and log what it did not read.

    A `subset` that is not for training must be one that can be scored.
    """
    dataset = load_dataset(path, image_directory, subset)
    if subset is not None and standardize_subset_name(subset) not in TRAINING_SUBSETS:
        require_exhaustive_annotations(dataset, path)
    for problem_type, problem in summarize_problems(dataset.problems).items():
        logger.warning("%s: %s", path, format_problem(problem_type, problem))
    return dataset.annotations


def require_exhaustive_annotations(dataset: LoadedDataset, path: Path) -> None:
    """Raise `InputError` if a correct detection on `dataset` could count as a false positive."""
    if dataset.is_federated:
        raise InputError(
            f"{path}: has LVIS's federated labels (`neg_category_ids`), so an image is not "
            "annotated for every class, and zsd's AP would count correct detections as false "
            "positives; score it with the LVIS API"
        )


def list_annotation_files(path: Path) -> list[Path]:
    """Return the annotation files of the images of `read_annotations(path)`, for all subsets."""
    annotation_format = detect_format(path)
    if annotation_format == "coco":
        return [path] if path.is_file() else find_coco_files(path)
    if annotation_format == "voc":
        return list_voc_files(path)

    from zsd.data.yolo import list_yolo_files

    return list_yolo_files(_find_yolo_config(path) or path, path if path.is_dir() else None)


def detect_format(path: Path) -> AnnotationFormat:
    """Return the format of the annotation file or dataset directory at `path`."""
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    if path.is_dir():
        return _detect_directory_format(path)
    if path.name in _YOLO_NAMES_FILES:
        return "yolo"
    suffix = path.suffix.lower()
    if suffix not in _FORMATS_BY_SUFFIX:
        raise InputError(
            f"{path}: expected a COCO .json file, a VOC directory or image list, "
            "or a YOLO data.yaml. Unpack an archive, and export any other format as one of these."
        )
    return _FORMATS_BY_SUFFIX[suffix]


def _detect_directory_format(directory: Path) -> AnnotationFormat:
    if (directory / "data.yaml").is_file():
        return "yolo"
    if is_voc_directory(directory):
        return "voc"
    if _find_yolo_config(directory):
        return "yolo"
    if find_coco_files(directory):
        return "coco"
    return "voc"  # its XML files may be at any depth


def _find_yolo_config(directory: Path) -> Path | None:
    """Return the file in `directory` that names a YOLO dataset's classes, or None."""
    if (directory / "data.yaml").is_file():
        return directory / "data.yaml"
    paths = [directory / filename for filename in list_filenames(directory)]
    config_paths = list(filter(_is_yolo_config, paths))
    if len(config_paths) > 1:
        listed_paths = ", ".join(map(str, config_paths))
        raise InputError(f"{directory}: contains several YOLO datasets; name one: {listed_paths}")
    names_paths = [directory / filename for filename in _YOLO_NAMES_FILES]
    config_path = next(filter(Path.is_file, config_paths + names_paths), None)
    if config_path is not None:
        return config_path
    subset_directories = [
        path for path in list_subdirectories(directory) if standardize_subset_name(path.name)
    ]
    names_paths = [path / "_darknet.labels" for path in subset_directories]
    return next(filter(Path.is_file, names_paths), None)


def _is_yolo_config(path: Path) -> bool:
    if path.suffix.lower() in (".yaml", ".yml"):
        return _YAML_NAMES_KEY.search(read_bytes(str(path))) is not None
    return path.name == "obj.data"
