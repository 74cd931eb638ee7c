"""Region caches whose features are a noisy linear function of the classes' attributes."""

import numpy as np
import torch

from tests.builders import create_annotations
from zsd.config.training import TrainConfig
from zsd.data.shapes import CLASSES, FORMS, PATTERNS
from zsd.embeddings.class_embeddings import ClassEmbeddings
from zsd.engine.cached_training import CachedTrainingData, train_predictor
from zsd.engine.region_cache import RegionCache
from zsd.methods.shared.registry import parse_method_config
from zsd.models.device import ComputeDevice, select_device
from zsd.structures.split import Split

CPU = ComputeDevice(torch.device("cpu"), torch.float32)
DEFAULT_DEVICE = select_device()  # so that the tests use CUDA where it is available

UNSEEN = ["striped circle", "dotted triangle", "plain cross"]
EXTRA = ["dotted star"]
SEEN = [name for name in CLASSES if name not in UNSEEN + EXTRA]
FEATURE_DIM = 24

# Normalized xyxy boxes, the same in every image.
GROUND_TRUTH_BOX = [0.1, 0.1, 0.5, 0.5]
PROPOSALS = [[0.12, 0.12, 0.54, 0.54], [0.4, 0.4, 0.8, 0.8], [0.6, 0.0, 1.0, 0.3], [0, 0, 0, 0]]
_PROPOSAL_IOUS = [0.75, 0.03, 0, 0]
_PROPOSAL_OBJECTNESS = [0.8, 0.7, 0.6, 0]

_ATTRIBUTES = (*PATTERNS, *FORMS)
_OUTSIDE_WORDS = ["a", "b", "c", "d"]
_NOISE_STD = 0.3


class ToyDataset:
    """Each image has one object. Its first proposal covers the object, and its last is padding."""

    def __init__(self, directory):
        self._generator = np.random.default_rng(0)
        self._attribute_features = self._generator.normal(size=(len(_ATTRIBUTES), FEATURE_DIM))
        self.embeddings = self._create_embeddings()
        self.test_cache = self._create_cache(directory / "test", SEEN + UNSEEN, images_per_class=4)
        train_cache = self._create_cache(directory / "train", SEEN, images_per_class=8)
        extra_cache = self._create_cache(directory / "extra", EXTRA, images_per_class=8)
        self.training_data = CachedTrainingData(
            cache=train_cache,
            image_indices=np.arange(train_cache.annotations.image_count),
            seen=SEEN,
            unseen=UNSEEN,
            embeddings=self.embeddings,
            extra_cache=extra_cache,
        )
        self.split = Split(
            train=train_cache.annotations,
            test=self.test_cache.annotations,
            extra=extra_cache.annotations,
            protocol="voc",
        )

    def train_predictor(self, name, seed=0, training_data=None, **settings):
        """Train the method `name` with `settings`, by default on `self.training_data`."""
        config = parse_method_config(name, settings, name)
        data = training_data or self.training_data
        train_config = TrainConfig(epochs=0)
        return train_predictor(name, config, data, train_config, DEFAULT_DEVICE.device, seed)

    def _create_embeddings(self):
        attribute_indices = [[_ATTRIBUTES.index(word) for word in name.split()] for name in CLASSES]
        word_vectors = np.eye(len(_ATTRIBUTES))[attribute_indices]  # [classes, 2, attributes]
        outside_vectors = self._generator.normal(size=(len(_OUTSIDE_WORDS), len(_ATTRIBUTES)))
        return ClassEmbeddings(
            names={"attributes": CLASSES + _OUTSIDE_WORDS, "descriptions": CLASSES},
            vectors={
                "attributes": np.concatenate([word_vectors.sum(axis=1), outside_vectors]),
                "descriptions": np.pad(word_vectors, ((0, 0), (0, 1), (0, 0))),
            },
            sources={"attributes": "", "descriptions": ""},
            resolved_names={"attributes": {}, "descriptions": {}},
            outside_words=_OUTSIDE_WORDS,
        )

    def _create_cache(self, directory, classes, images_per_class):
        image_count = images_per_class * len(classes)
        labels = np.arange(image_count) % len(classes)
        (class_attributes,) = self.embeddings.get_vectors(classes, ["attributes"])
        class_features = class_attributes[labels] @ self._attribute_features
        features = self._generator.normal(size=(image_count, len(PROPOSALS), FEATURE_DIM))
        features[:, 0] = self._add_noise(class_features)
        context = np.tile(class_features[:, None, None] / 4, (1, 2, 2, 1))
        arrays = {
            "features": features,
            "ground_truth_features": self._add_noise(class_features),
            "context": self._add_noise(context),
            "boxes": np.tile(PROPOSALS, (image_count, 1, 1)),
            "objectness": np.tile(_PROPOSAL_OBJECTNESS, (image_count, 1)),
            "max_iou": np.tile(_PROPOSAL_IOUS, (image_count, 1)),
            "dense_predictions": np.tile([*GROUND_TRUTH_BOX, 0.9], (image_count, 4, 4, 1)),
        }
        directory.mkdir()
        for name, array in arrays.items():
            np.save(directory / f"{name}.npy", array.astype(np.float32))
        matched_indices = np.zeros((image_count, len(PROPOSALS)), np.int32)
        np.save(directory / "matched_indices.npy", matched_indices)
        boxes = [(image_index, label, 10, 10, 40, 40) for image_index, label in enumerate(labels)]
        return RegionCache(directory, create_annotations(classes, boxes))

    def _add_noise(self, array):
        return array + self._generator.normal(0, _NOISE_STD, array.shape)
