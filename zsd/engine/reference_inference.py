"""Running the reference detector on the test set."""

import shutil
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor

from zsd.config.reference import ReferenceConfig
from zsd.config.training import PostprocessConfig
from zsd.data.image_dataset import ImageDataset
from zsd.engine.cache_writer import write_image_arrays
from zsd.evaluation.predictions import Predictions, SeedPredictions
from zsd.evaluation.protocol import EvaluationProtocol
from zsd.models.device import select_device
from zsd.models.owlvit import OwlViT
from zsd.models.postprocessing import detect_in_batches
from zsd.structures.detections import Detections
from zsd.utils.array_store import open_array
from zsd.utils.files import Array
from zsd.utils.hashing import compute_hash, hash_file


def predict_with_owlvit(
    config: ReferenceConfig,
    protocol: EvaluationProtocol,
    test_images: ImageDataset,
    postprocess_config: PostprocessConfig,
    work_directory: Path,
) -> Predictions:
    """Store every box and score in `work_directory`, resumably, then apply the protocol."""
    annotations = test_images.annotations
    model = OwlViT(config.weights, select_device())
    weights_sha256 = hash_file(model.weights_path)
    _write_raw_outputs(model, weights_sha256, config.prompt, test_images, work_directory)
    boxes = open_array(work_directory / "boxes.npy")
    scores = open_array(work_directory / "scores.npy")

    def detect(class_names: list[str], image_indices: Array) -> Detections:
        labels = annotations.get_labels(class_names)

        def predict(indices: Array) -> tuple[Tensor, Tensor]:
            return torch.from_numpy(boxes[indices]), torch.from_numpy(scores[indices][..., labels])

        return detect_in_batches(
            predict,
            image_indices,
            annotations.image_sizes,
            model.box_count,
            len(labels),
            postprocess_config,
        )

    detections = protocol.run_detector(detect)
    shutil.rmtree(work_directory)
    model_settings = {"sha256": weights_sha256, "hardware": model.compute_device.description}
    return Predictions(
        method="owl_vit",
        vectors="its own",
        uses_unseen_vectors=False,
        settings=asdict(config) | model_settings,
        seeds=[SeedPredictions(detections)],
        score_competition="independent",
    )


def _write_raw_outputs(
    model: OwlViT, weights_sha256: str, prompt: str, images: ImageDataset, directory: Path
) -> None:
    classes = images.annotations.classes
    queries = model.embed_names(classes, prompt)
    shape = (len(images), model.box_count)
    layout = {"boxes": ("f4", (*shape, 4)), "scores": ("f4", (*shape, len(queries)))}

    def compute_batch(indices: range) -> list[dict[str, Tensor]]:
        boxes, scores = model([images.load_image(index) for index in indices], queries)
        return [{"boxes": boxes, "scores": scores}]

    model_hash = compute_hash(weights_sha256, prompt, classes, model.compute_device.description)
    batch_size = model.compute_device.inference_batch_size
    write_image_arrays(images, directory, layout, batch_size, model_hash, compute_batch)
