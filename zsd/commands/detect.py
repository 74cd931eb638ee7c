"""`zsd detect`: detections in image files, as text, JSON, COCO results and annotated images."""

import gc
import logging
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from zsd.commands.output import CommandOutput, format_table
from zsd.data.coco_export import CocoResultsExporter
from zsd.data.image_dataset import LazyImage
from zsd.data.images import (
    ANNOTATED_IMAGE_SUFFIX,
    is_supported_image_file,
    list_files,
    load_image,
    map_images,
    verify_image,
)
from zsd.models.model_lookup import find_model_directory, is_reference_model
from zsd.reporting.drawing import write_annotated_image
from zsd.utils.errors import InputError
from zsd.utils.files import write_json
from zsd.utils.limits import require_class_count

logger = logging.getLogger(__name__)

_MAX_LISTED_SUFFIXES = 9


def run(args: Namespace) -> CommandOutput:
    """Validate every input before importing torch, then detect."""
    require_class_count(len(args.classes), "--classes")
    if not is_reference_model(args.model):
        find_model_directory(args.model)
    relative_paths = _find_images(args.images)
    paths = list(relative_paths)
    exporter = _create_exporter(args, paths)
    annotated_sizes = exporter.image_sizes if exporter else [(0, 0)] * len(paths)
    sizes_by_path = dict(zip(paths, annotated_sizes, strict=True))
    map_images(lambda path: verify_image(path, sizes_by_path[path]), paths)
    output_paths = _choose_output_paths(relative_paths, args.draw) if args.draw else {}

    with _suspend_garbage_collection():
        from zsd.detector import Detector

    detector = Detector.load(args.model, _parse_vector_sources(args.vectors))
    images = [LazyImage(partial(load_image, path, sizes_by_path[path])) for path in paths]
    results = detector.iterate_detections(images, args.classes)
    progress = tqdm(results, "detecting", len(paths), unit="image", delay=2, disable=None)
    min_score = detector.model.min_score if args.min_score is None else args.min_score
    entries: list[dict[str, Any]] = []
    coco_results: list[dict[str, Any]] = []
    for path, image, detections in zip(paths, images, progress, strict=True):
        if exporter:  # average precision needs the low-scoring detections too
            exported = detections.select(detections.scores >= (args.min_score or 0))
            coco_results += exporter.convert_detections(exported)
        confident = detections.select(detections.scores >= min_score)
        if args.draw:
            write_annotated_image(output_paths[path], image.load(), confident, args.classes)
        entries += [
            {"file_name": str(path), "class": args.classes[label], "bbox": box, "score": score}
            for _, label, box, score in confident.iterate_rows()
        ]
    if exporter:
        write_json(args.coco, coco_results)
    return CommandOutput(entries, _format_entries(entries, len(paths), min_score))


@contextmanager
def _suspend_garbage_collection() -> Iterator[None]:
    """Importing torch creates permanent objects, and scanning them would cost half a second."""
    if "torch" in sys.modules:  # frozen extension objects would be reported as leaks at exit
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _find_images(arguments: Sequence[Path]) -> dict[Path, Path]:
    """Return each image's path, and its path relative to the argument that named it."""
    relative_paths: dict[Path, Path] = {}
    for argument in arguments:
        if not argument.is_dir():
            relative_paths[argument] = Path(argument.name)
            continue
        files = [
            file for file in list_files(argument) if not file.name.endswith(ANNOTATED_IMAGE_SUFFIX)
        ]
        images = {
            file: file.relative_to(argument) for file in files if is_supported_image_file(file)
        }
        skipped = sorted({file.suffix.lower() or file.name for file in files if file not in images})
        if skipped:
            listing = " ".join(skipped[:_MAX_LISTED_SUFFIXES])
            logger.info("%s: skipping files that are not readable images: %s", argument, listing)
        if not images:
            raise InputError(f"{argument}: holds no image in a format that zsd reads")
        relative_paths |= images
    return relative_paths


def _choose_output_paths(relative_paths: dict[Path, Path], directory: Path) -> dict[Path, Path]:
    """`a.jpg` is drawn as `a.boxes.jpg`, and a second image of that stem as `a.2.boxes.jpg`."""
    if directory.is_file():
        raise InputError(f"--draw: {directory} is a file; name a directory")
    output_paths = {}
    used_names = set[str]()
    for path, relative_path in relative_paths.items():
        name = relative_path.with_suffix(ANNOTATED_IMAGE_SUFFIX)
        copy_number = 1
        while str(name).lower() in used_names:
            copy_number += 1
            name = relative_path.with_suffix(f".{copy_number}{ANNOTATED_IMAGE_SUFFIX}")
        used_names.add(str(name).lower())
        output_paths[path] = directory / name
    return output_paths


def _parse_vector_sources(arguments: list[str]) -> str | dict[str, str]:
    """Return the one SOURCE, or a mapping from each TYPE=SOURCE."""
    if len(arguments) == 1 and ("=" not in arguments[0] or Path(arguments[0]).is_file()):
        return arguments[0]
    pairs = [argument.partition("=") for argument in arguments]
    return {embedding_type: source for embedding_type, _, source in pairs}


def _create_exporter(args: Namespace, paths: list[Path]) -> CocoResultsExporter | None:
    if not args.coco and not args.ids:
        return None
    if not args.coco or not args.ids:
        raise InputError("--coco FILE and --ids DATASET go together: results use a dataset's ids")
    if args.coco.exists() and (args.coco.is_dir() or args.coco.samefile(args.ids)):
        raise InputError(f"--coco: {args.coco} is a directory or the dataset; name a file to write")
    return CocoResultsExporter(args.ids, args.subset, paths, args.classes)


def _format_entries(entries: list[dict[str, Any]], image_count: int, min_score: float) -> str:
    summary = (
        f"{len(entries)} detections in {image_count} images score {min_score:g} or more "
        "(--min-score)."
    )
    if not entries:
        return summary
    rows = [["image", "class", "score", "x", "y", "width", "height"]]
    for entry in entries:
        coordinates = [f"{value:.0f}" for value in entry["bbox"]]
        rows.append([entry["file_name"], entry["class"], f"{entry['score']:.3f}", *coordinates])
    return f"{format_table(rows, text_column_count=2)}\n\n{summary}"
