"""Storing a detector's boxes and scores on the test images."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from detector.config import BUILD_DIRECTORY, read_params
from detector.data import load_annotations, open_images
from zsd.engine.cache_writer import write_image_arrays
from zsd.engine.detection_model import DetectionModel
from zsd.structures.annotations import Annotations
from zsd.utils.array_store import finalize_cache, open_array
from zsd.utils.schema import split_names


def list_names(annotations: Annotations) -> list[str]:
    """Return the classes of `annotations`, then the synonyms and meaningless names to measure."""
    probes = read_params()["probes"]
    synonyms = [name for names in probes["synonyms"] for name in split_names(names)]
    return [*annotations.classes, *synonyms, *split_names(probes["meaningless"])]


def write_predictions(model: DetectionModel, model_name: str, model_hash: str) -> None:
    """An interrupted run resumes if `model_hash` is unchanged."""
    for source, annotations in load_annotations("test").items():
        work_directory = BUILD_DIRECTORY / "work" / model_name
        _predict_images(model, model_hash, annotations, work_directory)
        finalize_cache(work_directory, _get_directory(model_name, source))


def load_predictions(model_name: str, source: str, name_count: int) -> tuple[Tensor, Tensor]:
    """Return normalized xyxy boxes [N, K, 4] and scores [N, K, `name_count`]."""
    directory = _get_directory(model_name, source)
    boxes, scores, counts = (
        torch.tensor(open_array(directory / f"{name}.npy"))
        for name in ("boxes", "scores", "box_counts")
    )
    return boxes.view(len(counts), -1, 4), scores.view(len(counts), -1, name_count)


def _predict_images(
    model: DetectionModel, model_hash: str, annotations: Annotations, directory: Path
) -> None:
    images = open_images(annotations)
    names = list_names(annotations)
    predict = model.create_predictor(names)
    layout = {
        "boxes": ("f4", (None,)),
        "scores": ("f4", (None,)),
        "box_counts": ("i4", (len(images),)),
    }

    def compute_batch(indices: Sequence[int]) -> list[dict[str, Tensor]]:
        outputs = predict([images.load_image(index) for index in indices])
        return [
            {"boxes": boxes, "scores": scores, "box_counts": torch.tensor(len(boxes))}
            for boxes, scores in zip(*outputs, strict=True)
        ]

    batch_size = model.compute_device.inference_batch_size
    resume_key = f"{model_hash} {names}"
    write_image_arrays(images, directory, layout, batch_size, resume_key, compute_batch)


def _get_directory(model_name: str, source: str) -> Path:
    return BUILD_DIRECTORY / "predictions" / model_name / source
