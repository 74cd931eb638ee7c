"""Running trained predictors on cached regions."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import torch
from torch import Tensor

from zsd.config.training import PostprocessConfig
from zsd.embeddings.class_embeddings import ClassEmbeddings
from zsd.engine.method_settings import drop_optimizer_settings
from zsd.engine.region_cache import RegionCache
from zsd.evaluation.predictions import Predictions, SeedPredictions
from zsd.evaluation.proposal_recall import match_proposals
from zsd.evaluation.protocol import DetectFunction, EvaluationProtocol
from zsd.methods.shared.method import Calibration, CandidateClasses
from zsd.models.device import use_onednn_matmul
from zsd.models.postprocessing import detect_in_batches, split_into_batches
from zsd.models.predictor import ScoredProposals, ZeroShotPredictor
from zsd.structures.detections import Detections
from zsd.structures.split import Split
from zsd.utils.files import Array

_CLASSIFICATION_BATCH_SIZE = 1024  # regions

ScoreCache = dict[tuple[float | None, float | None, bytes], ScoredProposals]
"""A method's outputs by both temperatures and the image indices of the batch."""


@use_onednn_matmul()
@torch.inference_mode()
def detect_in_cache(
    predictor: ZeroShotPredictor,
    cache: RegionCache,
    image_indices: Array,
    candidates: CandidateClasses,
    config: PostprocessConfig,
    calibration: Calibration | None = None,
    score_cache: ScoreCache | None = None,
) -> Detections:
    """Detect `candidates` in the images of `cache` at `image_indices`.

    Calls that differ only in `calibration` may share a `score_cache`, which starts empty.
    """
    calibration = calibration or predictor.method.config.calibration

    def predict(indices: Array) -> tuple[Tensor, Tensor]:
        key = (calibration.temperature, calibration.seen_temperature, indices.tobytes())
        stored_scores = {} if score_cache is None else score_cache
        if key not in stored_scores:
            proposals = cache.get_proposals(indices)
            stored_scores[key] = predictor.score_proposals(proposals, candidates, calibration)
        scored = stored_scores[key]
        return scored.boxes, scored.apply_weights(candidates, calibration)

    image_sizes = cache.annotations.image_sizes
    class_count = len(candidates.vectors)
    return detect_in_batches(
        predict, image_indices, image_sizes, cache.proposal_count, class_count, config
    )


@dataclass(frozen=True)
class TestSetInference:
    """Runs predictors on the cached regions of `split.test`."""

    __test__ = False  # for pytest, which collects classes named Test*

    split: Split
    cache: RegionCache
    embeddings: ClassEmbeddings
    config: PostprocessConfig

    def predict_test_set(self, predictors: Sequence[ZeroShotPredictor]) -> Predictions:
        """Return all that the evaluator needs from one row's `predictors`, one for each seed."""
        protocol = EvaluationProtocol(self.split)
        seeds = [
            SeedPredictions(
                protocol.run_detector(self.create_detect_function(predictor)),
                self._classify_unseen_objects(predictor),
            )
            for predictor in predictors
        ]
        method = predictors[0].method
        settings = asdict(method.config)
        return Predictions(
            method=predictors[0].method_name,
            vectors=method.config.vectors,
            uses_unseen_vectors=len(method.task.unseen) > 0,
            settings=settings if method.config.steps > 0 else drop_optimizer_settings(settings),
            seeds=seeds,
            score_competition=method.score_competition,
            uses_unlabeled_images=method.uses_unlabeled_images(method.config),
        )

    def create_detect_function(
        self, predictor: ZeroShotPredictor, calibration: Calibration | None = None
    ) -> DetectFunction:
        def detect(class_names: list[str], image_indices: Array) -> Detections:
            candidates = predictor.build_candidates(self.embeddings, class_names)
            return detect_in_cache(
                predictor, self.cache, image_indices, candidates, self.config, calibration
            )

        return detect

    @torch.inference_mode()
    def _classify_unseen_objects(self, predictor: ZeroShotPredictor) -> Array:
        """Return the top unseen class for the best proposal on each covered unseen object."""
        unseen_objects = self.split.test.select_classes(self.split.unseen)
        objects, proposal_indices = match_proposals(unseen_objects, self.cache.arrays["boxes"])
        candidates = predictor.build_candidates(self.embeddings, self.split.unseen)
        calibration = predictor.method.config.calibration
        labels = np.zeros(objects.box_count, dtype=np.int64)
        for batch in split_into_batches(np.arange(len(labels)), _CLASSIFICATION_BATCH_SIZE):
            regions = self.cache.select_proposals(
                objects.image_indices[batch], proposal_indices[batch]
            )
            regions = predictor.normalize_regions(regions)
            scores = predictor.compute_class_scores(regions, candidates, calibration)
            labels[batch] = scores.argmax(dim=1).cpu().numpy()
        return labels
