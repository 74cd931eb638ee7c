"""`zsd.Detector`: a trained model on any images, with classes named at inference."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from zsd.data.image_dataset import LazyImage
from zsd.data.images import convert_to_rgb, load_image
from zsd.engine.detection_model import DetectionModel, ImagePredictor
from zsd.engine.open_vocabulary_model import OpenVocabularyModel
from zsd.engine.parallel import map_on_cores
from zsd.engine.stored_model import StoredModel
from zsd.models.device import select_device
from zsd.models.model_lookup import find_model_directory, is_reference_model
from zsd.models.open_vocabulary_directory import is_open_vocabulary_model
from zsd.models.postprocessing import postprocess_detections, split_into_batches
from zsd.structures.boxes import convert_xywh_to_xyxy
from zsd.structures.class_names import canonicalize_name
from zsd.structures.detections import Detections
from zsd.utils.errors import InputError
from zsd.utils.files import Array
from zsd.utils.limits import require_class_count

ImageLike = str | os.PathLike[str] | Image.Image | Tensor | Array


class Detector:
    """Create one with `Detector.load`, and call it on images."""

    def __init__(self, model: DetectionModel) -> None:
        self.model = model
        self._last_classes: tuple[list[str], Array, ImagePredictor] | None = None

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str] | None = None,
        vectors: str | Mapping[str, str] | None = None,
    ) -> Self:
        """Load a model directory, a method trained in this project, "owlvit" or the default one.

        `vectors` is a source of vectors for new classes. For a model that reads several embedding
        types, it maps types to sources.
        """
        directory = None if is_reference_model(model) else find_model_directory(model)
        if directory and not is_open_vocabulary_model(directory):
            return cls(StoredModel(directory, vectors, select_device()))
        if vectors:
            name = model or "the default detector"
            raise InputError(f"vectors: {name} has its own text encoder, and takes no source")
        if directory:
            return cls(OpenVocabularyModel(directory, select_device()))

        from zsd.engine.reference_model import ReferenceModel  # a slow import

        return cls(ReferenceModel(select_device()))

    def __call__(
        self,
        images: ImageLike | Sequence[ImageLike],
        classes: Sequence[str],
        min_score: float = 0.0,
    ) -> list[dict[str, Tensor]]:
        """Return each image's detections, sorted by descending score.

        `boxes` [N, 4] are xyxy in the upright image's pixels, `labels` [N] index `classes`, and
        `scores` is [N]. An image is a path, a Pillow image, a tensor [3, H, W] or an array
        [H, W, 3]. The last two are uint8, or floats from 0 to 1.
        """
        lazy_images = [
            LazyImage(partial(_convert_to_image, image, index))
            for index, image in enumerate(_list_images(images))
        ]
        results = []
        for detections in self.iterate_detections(lazy_images, classes):
            kept = detections.select(detections.scores >= min_score)
            results.append(
                {
                    "boxes": torch.from_numpy(convert_xywh_to_xyxy(kept.boxes_xywh)).float(),
                    "labels": torch.from_numpy(kept.labels),
                    "scores": torch.from_numpy(kept.scores).float(),
                }
            )
        return results

    def iterate_detections(
        self, images: Sequence[LazyImage], classes: Sequence[str]
    ) -> Iterator[Detections]:
        """Yield each image's detections. Only a few images are in memory at once."""
        names = [classes] if isinstance(classes, str) else list(classes)
        labels, predict = self._resolve_classes(names)

        @torch.inference_mode()
        def predict_batch(indices: Array) -> tuple[Tensor, Tensor, Array]:
            loaded = [images[index].load() for index in indices]
            return *predict(loaded), np.array([image.size for image in loaded])

        batch_size = self.model.compute_device.inference_batch_size
        batches = split_into_batches(np.arange(len(images)), batch_size)
        if len(batches) < torch.get_num_threads():  # then the cores share each image
            outputs: Iterator[tuple[Tensor, Tensor, Array]] = map(predict_batch, batches)
        else:
            outputs = map_on_cores(predict_batch, batches)
        for indices, output in zip(batches, outputs, strict=True):
            detections = postprocess_detections(*output, self.model.postprocessing)
            detections = replace(
                detections,
                image_indices=indices[detections.image_indices],
                labels=labels[detections.labels],
            )
            for index in indices:
                yield detections.select(detections.image_indices == index)

    def _resolve_classes(self, names: list[str]) -> tuple[Array, ImagePredictor]:
        """Return the index in `names` of each distinct class, and a predictor of those classes.

        Two names for one class would otherwise share its score.
        """
        require_class_count(len(names), "classes")
        if not names or not all(isinstance(n, str) and canonicalize_name(n) for n in names):
            raise InputError(f"classes: expected one name or more, none of them empty, not {names}")
        last_classes = self._last_classes  # preparing them can cost more than an image
        if last_classes is None or last_classes[0] != names:
            labels_by_class: dict[str, int] = {}
            for label, name in enumerate(names):
                labels_by_class.setdefault(self.model.identify_class(name), label)
            labels = np.array(list(labels_by_class.values()))
            predict = self.model.create_predictor([names[label] for label in labels])
            last_classes = self._last_classes = (names, labels, predict)
        return last_classes[1:]


def _list_images(images: Any) -> list[ImageLike]:
    """Wrap a single image in a list. A tensor or array of four dimensions is a batch."""
    if isinstance(images, str | os.PathLike | Image.Image) or getattr(images, "ndim", 4) < 4:
        return [images]
    return list(images)


def _convert_to_image(image: ImageLike, index: int) -> Image.Image:
    if isinstance(image, str | os.PathLike):
        return load_image(Path(image))
    if isinstance(image, Image.Image):
        return convert_to_rgb(ImageOps.exif_transpose(image))
    if isinstance(image, Tensor):
        tensor = image.detach().cpu()
        if tensor.ndim == 3:
            tensor = tensor.movedim(0, -1)
        image = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"image {index}: expected a tensor [3, H, W] or an array [H, W, 3]")
    if pixels.dtype.kind == "f" and pixels.size and -0.01 < pixels.min() <= pixels.max() < 1.01:
        pixels = (pixels.clip(0, 1) * 255).round().astype(np.uint8)
    if pixels.dtype != np.uint8 or not pixels.size:
        raise InputError(f"image {index}: expected uint8, or unnormalized floats from 0 to 1")
    return convert_to_rgb(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))
