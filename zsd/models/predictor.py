"""A method together with the normalization of its inputs and the calibration of its scores."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from zsd.embeddings.class_embeddings import ClassEmbeddings
from zsd.methods.shared.layers import l2_normalize
from zsd.methods.shared.method import Calibration, CandidateClasses, Config, Task
from zsd.methods.shared.regions import Regions
from zsd.methods.shared.registry import get_method_class, parse_method_config
from zsd.models.device import use_onednn_matmul
from zsd.models.state_dict import export_state, import_state
from zsd.utils.errors import InputError
from zsd.utils.files import Array, load_arrays, save_arrays

_METHOD_KEY_PREFIX = "method."


@dataclass(frozen=True)
class ScoredProposals:
    """A method's outputs for the K proposals of each of B images."""

    boxes: Tensor  # [B, K, 4]
    scores: Tensor  # [B, K, C]
    objectness: Tensor  # [B, K, 1]

    def apply_weights(self, candidates: CandidateClasses, calibration: Calibration) -> Tensor:
        """Return `scores` with the `seen_weight` and the `objectness_power` of `calibration`."""
        scores = _apply_seen_weight(self.scores, candidates, calibration.seen_weight)
        is_proposal = self.objectness > 0  # padding stays at 0 with a power of 0
        return scores * (self.objectness**calibration.objectness_power * is_proposal)


class ZeroShotPredictor(nn.Module):
    """Lives on the device of `feature_mean`. `seen_classes` names the rows of `task.seen`."""

    def __init__(
        self,
        method_name: str,
        config: Config,
        task: Task,
        seen_classes: Sequence[str],
        feature_mean: Tensor,
        vector_mean: Tensor,
    ) -> None:
        super().__init__()
        self.method_name = method_name
        self.seen_classes = list(seen_classes)
        self.feature_mean: Tensor = nn.Buffer(feature_mean)
        self.vector_mean: Tensor = nn.Buffer(vector_mean)
        self.method = get_method_class(method_name)(config, task).to(feature_mean.device)

    @classmethod
    def create(
        cls,
        method_name: str,
        config: Config,
        embeddings: ClassEmbeddings,
        feature_mean: Tensor,
        seen: Sequence[str],
        unseen: Sequence[str],
        extra: Sequence[str] = (),
        stage_count: int = 1,
        map_channels: int = 0,
    ) -> Self:
        """Create an untrained predictor. The method gets only the class vectors it declares."""
        method_class = get_method_class(method_name)
        embedding_types = embeddings.resolve_types(config.vectors)
        seen_vectors = embeddings.get_vectors(seen, embedding_types)
        vector_mean = _compute_vector_mean(seen_vectors)
        if not method_class.centers_vectors:
            vector_mean = torch.zeros_like(vector_mean)
        outside_words = []
        if method_class.uses_outside_words:
            outside_words = embeddings.filter_known(embeddings.outside_words, embedding_types)

        def get_centered_vectors(names: Sequence[str]) -> Tensor:
            vectors = _concatenate_types(embeddings.get_vectors(names, embedding_types))
            return (vectors - vector_mean).to(feature_mean.device)

        gets_unseen = method_class.uses_unseen_vectors or method_class.uses_unlabeled_images(config)
        task = Task(
            feature_width=len(feature_mean),
            embedding_shapes=[list(vectors.shape[1:]) for vectors in seen_vectors],
            seen=get_centered_vectors(seen),
            unseen=get_centered_vectors(unseen if gets_unseen else []),
            extra=get_centered_vectors(extra),
            outside=get_centered_vectors(outside_words),
            stage_count=stage_count,
            map_channels=map_channels,
        )
        vector_mean = vector_mean.to(feature_mean.device)
        return cls(method_name, config, task, seen, feature_mean, vector_mean)

    def forward(
        self,
        proposals: Regions,
        candidates: CandidateClasses,
        calibration: Calibration | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return boxes [B, K, 4] and scores [B, K, C] for the K raw `proposals` of each image.

        `calibration` defaults to that of the method's config.
        """
        calibration = calibration or self.method.config.calibration
        scored = self.score_proposals(proposals, candidates, calibration)
        return scored.boxes, scored.apply_weights(candidates, calibration)

    def score_proposals(
        self, proposals: Regions, candidates: CandidateClasses, calibration: Calibration
    ) -> ScoredProposals:
        """Do the part of `forward` that depends only on the temperatures of `calibration`."""
        regions = self.normalize_regions(proposals)
        boxes = self.method.refine(regions)
        scores = self.method.bind(candidates, calibration).score(regions, candidates.vectors)
        tensors = (boxes, scores, regions.objectness[:, None])
        return ScoredProposals(*(t.unflatten(0, (len(proposals.context), -1)) for t in tensors))

    def compute_class_scores(
        self, regions: Regions, candidates: CandidateClasses, calibration: Calibration
    ) -> Tensor:
        """Return scores [R, C] of normalized `regions`, without the objectness factor."""
        scores = self.method.bind(candidates, calibration).score(regions, candidates.vectors)
        return _apply_seen_weight(scores, candidates, calibration.seen_weight)

    def normalize_regions(self, raw_regions: Regions) -> Regions:
        """Move to the predictor's device, center the features and scale them to norm sqrt(D)."""
        regions = replace(
            raw_regions,
            features=self._normalize_features(raw_regions.features),
            context=self._normalize_features(raw_regions.context),
        )
        return regions.to(self.feature_mean.device)

    def normalize_vectors(self, vectors_by_type: Sequence[Array]) -> Tensor:
        return _concatenate_types(vectors_by_type).to(self.vector_mean.device) - self.vector_mean

    @use_onednn_matmul()
    @torch.no_grad()
    def prepare_candidates(
        self, vectors_by_type: Sequence[Array], seen_indices: Sequence[int]
    ) -> CandidateClasses:
        """`seen_indices` gives each class's index in `seen_classes`, or -1 if it is not seen."""
        vectors = self.normalize_vectors(vectors_by_type)
        indices = torch.tensor(seen_indices, dtype=torch.int64, device=vectors.device)
        return CandidateClasses(
            vectors=vectors,
            seen_indices=indices,
            has_seen_class=max(seen_indices, default=-1) >= 0,
            precomputed=self.method.precompute_classes(vectors, indices),
        )

    def build_candidates(
        self, embeddings: ClassEmbeddings, class_names: Sequence[str]
    ) -> CandidateClasses:
        """Call `prepare_candidates` for classes that `embeddings` has."""
        embedding_types = embeddings.resolve_types(self.method.config.vectors)
        indices_by_name = {name: index for index, name in enumerate(self.seen_classes)}
        return self.prepare_candidates(
            embeddings.get_vectors(class_names, embedding_types),
            [indices_by_name.get(name, -1) for name in class_names],
        )

    def save(self, path: Path) -> None:
        task = self.method.task
        tensors = {
            "seen": task.seen,
            "unseen": task.unseen,
            "extra": task.extra,
            "outside": task.outside,
            "feature_mean": self.feature_mean,
            "vector_mean": self.vector_mean,
        }
        arrays = {key: tensor.cpu().numpy() for key, tensor in tensors.items()}
        for key, array in export_state(self.method).items():
            arrays[_METHOD_KEY_PREFIX + key] = array
        revision = self.method.revision
        record = {
            "method": self.method_name if revision == 1 else f"{self.method_name}@{revision}",
            "config": asdict(self.method.config),
            "shapes": task.embedding_shapes,
            "stages": task.stage_count,
        }
        if task.map_channels:
            record["map_channels"] = task.map_channels
        save_arrays(path, arrays, record)

    @classmethod
    def load(cls, path: Path, seen_classes: Sequence[str], device: torch.device) -> Self:
        arrays, record = load_arrays(path)

        def pop_tensor(key: str) -> Tensor:
            return torch.from_numpy(arrays.pop(key)).to(device)

        feature_mean = pop_tensor("feature_mean")
        vector_mean = pop_tensor("vector_mean")
        task = Task(
            feature_width=len(feature_mean),
            embedding_shapes=record["shapes"],
            seen=pop_tensor("seen"),
            unseen=pop_tensor("unseen"),
            extra=pop_tensor("extra"),
            outside=pop_tensor("outside"),
            stage_count=record.get("stages", 1),
            map_channels=record.get("map_channels", 0),
        )
        method_name, _, revision_text = record["method"].partition("@")
        revision = int(revision_text or 1)
        if revision > get_method_class(method_name).revision:
            raise InputError(f"{path}: revision {revision} of {method_name} needs a newer zsd")
        config = parse_method_config(method_name, record["config"], str(path))
        predictor = cls(method_name, config, task, seen_classes, feature_mean, vector_mean)
        predictor.method.revision = revision
        state = {key.removeprefix(_METHOD_KEY_PREFIX): array for key, array in arrays.items()}
        import_state(predictor.method, state, path)
        return predictor.eval()

    def _normalize_features(self, features: Tensor) -> Tensor:
        centered = features.to(self.feature_mean, copy=True).sub_(self.feature_mean)
        norm = centered.norm(dim=-1, keepdim=True).clamp(min=1e-6)
        scale = math.sqrt(centered.shape[-1]) / norm
        return centered * scale if centered.requires_grad else centered.mul_(scale)


def _apply_seen_weight(scores: Tensor, candidates: CandidateClasses, seen_weight: float) -> Tensor:
    """Weight the seen classes in `scores` [..., C], and keep each region's sum."""
    weighted_scores = scores * torch.where(candidates.is_seen, seen_weight, 1.0)
    weighted_sum = weighted_scores.sum(-1, keepdim=True).clamp(min=1e-30)
    return weighted_scores * (scores.sum(-1, keepdim=True) / weighted_sum)


def _concatenate_types(vectors_by_type: Sequence[Array]) -> Tensor:
    """Return [C, d] the L2-normalized vectors of each embedding type, concatenated."""
    normalized = [l2_normalize(torch.tensor(vectors).float()) for vectors in vectors_by_type]
    return torch.cat([vectors.flatten(1) for vectors in normalized], dim=1)


def _compute_vector_mean(seen_vectors_by_type: Sequence[Array]) -> Tensor:
    """Return [d] the mean to subtract. It is zero for descriptions, to keep their padding zero."""
    means = []
    for vectors in seen_vectors_by_type:
        mean = _concatenate_types([vectors]).mean(dim=0)
        means.append(mean if vectors.ndim == 2 else torch.zeros_like(mean))
    return torch.cat(means)
