"""A synthetic region cache, and the program that the `scale` and `memory` jobs run on it.

Usage: python -m benchmarks.synthetic_cache train|predict|evaluate|report METHOD CACHE_DIRECTORY
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.synthetic_data import write_coco_annotations
from zsd.config.training import PostprocessConfig, TrainConfig
from zsd.data.readers import read_annotations
from zsd.embeddings.class_embeddings import ClassEmbeddings
from zsd.engine.cached_training import CachedTrainingData, train_predictor
from zsd.engine.inference import TestSetInference
from zsd.engine.region_cache import RegionCache
from zsd.evaluation.evaluator import Evaluator
from zsd.evaluation.predictions import Predictions
from zsd.evaluation.protocol import EvaluationProtocol
from zsd.methods.shared.registry import parse_method_config
from zsd.models.device import select_device
from zsd.models.predictor import ZeroShotPredictor
from zsd.structures.annotations import Annotations
from zsd.structures.split import Split
from zsd.utils.files import Array

# These are the shapes of the default backbone, DINOv2-small.
_PROPOSAL_COUNT = 100
_FEATURE_DIM = 768
_CONTEXT_GRID_SIZE = 3
_DENSE_GRID_SIZE = 24

_SEED_COUNT = 3
_VECTOR_DIM = 300
_RANDOM_BLOCK_SIZE = 1 << 22
_ANNOTATIONS_FILENAME = "annotations.safetensors"


def write_synthetic_cache(directory: Path, image_count: int, class_count: int) -> int:
    """Write a region cache to `directory`, and return its size in bytes.

    The values are random, except that each object has one proposal with exactly its box.
    """
    coco_path = directory / "annotations.json"
    write_coco_annotations(coco_path, image_count, class_count)
    annotations = _limit_unseen_objects(read_annotations(coco_path))
    annotations.save(directory / _ANNOTATIONS_FILENAME)

    generator = np.random.default_rng(0)
    arrays = {}
    for name, (dtype, shape) in _build_layout(annotations).items():
        arrays[name] = np.lib.format.open_memmap(directory / f"{name}.npy", "w+", dtype, shape)
        _fill_with_random_values(arrays[name], generator)

    proposals = arrays["boxes"]
    corners = proposals.reshape(image_count, -1, 2, 2)
    proposals[:] = np.sort(corners, axis=2).reshape(proposals.shape)  # x1 <= x2 and y1 <= y2
    ground_truth = annotations.normalize_boxes().reshape(image_count, -1, 4)
    proposals[:, : ground_truth.shape[1]] = ground_truth
    return sum(array.nbytes for array in arrays.values())


def train_on_cache(method: str, directory: Path) -> None:
    """Train `method` with its default settings on the cache in `directory`, and save it there."""
    cache = _open_cache(directory)
    annotations = cache.annotations
    seen, unseen = _partition_classes(annotations.classes)
    data = CachedTrainingData(
        cache=cache,
        image_indices=np.arange(annotations.image_count),
        seen=seen,
        unseen=unseen,
        embeddings=_create_embeddings(annotations.classes),
        extra_cache=cache,
    )
    config = parse_method_config(method, {}, method)
    predictor = train_predictor(method, config, data, TrainConfig(), select_device().device, seed=0)
    predictor.save(directory / f"{method}.safetensors")


def predict_on_cache(method: str, directory: Path) -> None:
    """Save the detections of the predictor of `train_on_cache`, once for each of a row's seeds."""
    inference = _create_inference(directory)
    predictors = [_load_predictor(method, directory, inference.split)] * _SEED_COUNT
    inference.predict_test_set(predictors).save(directory / method)


def evaluate_on_cache(method: str, directory: Path) -> None:
    """Evaluate the detections of `predict_on_cache`."""
    inference = _create_inference(directory)
    evaluator = Evaluator(EvaluationProtocol(inference.split), inference.cache.arrays["boxes"])
    evaluator.evaluate(Predictions.load(directory / method))


def report_on_cache(method: str, directory: Path) -> None:
    """Run the analyses of the `collect` stage, but not its drawings, which need image files."""
    from zsd.pipeline.analysis import PlottedMethods  # a slow import, which would be timed

    inference = _create_inference(directory)
    predictor = _load_predictor(method, directory, inference.split)
    detections = Predictions.load(directory / method).seeds[0].detections
    plotted_methods = PlottedMethods(inference, [predictor], {method: detections})
    plotted_methods.analyze()
    plotted_methods.project_embedding_spaces()


def _create_inference(directory: Path) -> TestSetInference:
    cache = _open_cache(directory)
    annotations = cache.annotations
    seen, _ = _partition_classes(annotations.classes)
    split = Split(
        train=annotations.select_classes(seen),
        test=annotations,
        extra=annotations.select_classes([]),
        protocol="coco",
    )
    embeddings = _create_embeddings(annotations.classes)
    return TestSetInference(split, cache, embeddings, PostprocessConfig())


def _load_predictor(method: str, directory: Path, split: Split) -> ZeroShotPredictor:
    path = directory / f"{method}.safetensors"
    return ZeroShotPredictor.load(path, split.seen, select_device().device)


def _limit_unseen_objects(annotations: Annotations) -> Annotations:
    """Give seen labels to all objects of three images in four, which is COCO 65/15's share."""
    seen, _ = _partition_classes(annotations.classes)
    keeps_label = annotations.image_indices % 4 == 0
    labels = np.where(keeps_label, annotations.labels, annotations.labels % len(seen))
    return replace(annotations, labels=labels)


def _build_layout(annotations: Annotations) -> dict[str, tuple[str, tuple[int, ...]]]:
    """Return the arrays that `write_region_cache` writes for the training set `annotations`."""
    image_count = annotations.image_count
    proposal_shape = (image_count, _PROPOSAL_COUNT)
    return {
        "boxes": ("f4", (*proposal_shape, 4)),
        "objectness": ("f4", proposal_shape),
        "features": ("f2", (*proposal_shape, _FEATURE_DIM)),
        "context": ("f2", (image_count, _CONTEXT_GRID_SIZE, _CONTEXT_GRID_SIZE, _FEATURE_DIM)),
        "dense_predictions": ("f2", (image_count, _DENSE_GRID_SIZE, _DENSE_GRID_SIZE, 5)),
        "max_iou": ("f4", proposal_shape),
        "matched_indices": ("i4", proposal_shape),
        "ground_truth_features": ("f2", (annotations.box_count, _FEATURE_DIM)),
    }


def _fill_with_random_values(array: Array, generator: np.random.Generator) -> None:
    """Repeat one block of values in [0, 1) over `array`. An integer array gets zeros."""
    flat_array = array.reshape(-1)
    block = generator.random(_RANDOM_BLOCK_SIZE).astype(array.dtype)
    for start in range(0, len(flat_array), _RANDOM_BLOCK_SIZE):
        flat_array[start : start + _RANDOM_BLOCK_SIZE] = block[: len(flat_array) - start]


def _open_cache(directory: Path) -> RegionCache:
    return RegionCache(directory, Annotations.load(directory / _ANNOTATIONS_FILENAME))


def _partition_classes(classes: list[str]) -> tuple[list[str], list[str]]:
    """Return the first three quarters of `classes` as seen, and the rest as unseen."""
    seen_count = len(classes) * 3 // 4
    return classes[:seen_count], classes[seen_count:]


def _create_embeddings(classes: list[str]) -> ClassEmbeddings:
    vectors = np.random.default_rng(0).normal(size=(len(classes), _VECTOR_DIM))
    return ClassEmbeddings(
        names={"words": classes},
        vectors={"words": vectors},
        sources={"words": ""},
        resolved_names={},
        outside_words=[],
    )


def main() -> None:
    phase, method, directory = sys.argv[1:]
    functions_by_phase = {
        "train": train_on_cache,
        "predict": predict_on_cache,
        "evaluate": evaluate_on_cache,
        "report": report_on_cache,
    }
    functions_by_phase[phase](method, Path(directory))


if __name__ == "__main__":
    main()
