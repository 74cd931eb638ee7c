"""Scoring regions against any names. No layer knows a name. See docs/default-detector.md."""

import math
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from zsd.embeddings.name_queries import NameQueries
from zsd.methods.shared.layers import l2_normalize
from zsd.models.duplicate_decay import decay_duplicates
from zsd.models.open_vocabulary_regions import OpenVocabularyRegions
from zsd.models.region_pooling import compute_surround_weights
from zsd.models.roi_pooling import average_pool_boxes
from zsd.models.state_dict import export_state, import_state
from zsd.utils.files import load_arrays, save_arrays

LOGIT_SCALE = 100
_ADAPTER_DIM = 256
_ADAPTER_DROPOUT = 0.2
_ADAPTER_OUTPUT_SCALE = 3
_CALIBRATOR_DIM = 32
_EVIDENCE_DIM = 14
_MIN_PROBABILITY = 0.004  # a less probable pair of a region and a name scores 0
_EPSILON = 1e-4
_MAX_LOG_ODDS = 30
_CORE_FRACTION = 0.5
_OBJECTNESS_POWER = 4
_NAME_BATCH_SIZE = 512


class RegionAdapter(nn.Module):
    """Adds a learned residual to each region's embedding."""

    def __init__(self, embedding_dim: int, input_dim: int) -> None:
        super().__init__()
        self.embedding_dim = embedding_dim
        self.input_mean = nn.Buffer(torch.zeros(input_dim))
        self.layers = nn.Sequential(
            nn.Dropout(_ADAPTER_DROPOUT),
            nn.Linear(input_dim, _ADAPTER_DIM),
            nn.GELU(),
            nn.Linear(_ADAPTER_DIM, embedding_dim, bias=False),
        )
        nn.init.zeros_(self.layers.get_parameter("3.weight"))

    @staticmethod
    def build_inputs(regions: OpenVocabularyRegions) -> Tensor:
        """Return [K, d + D + 3], in which each component has a scale of about 1."""
        unit_vectors = (regions.embeddings, l2_normalize(regions.locator_features))
        geometry = torch.cat([_compute_log_sizes(regions), 4 * regions.objectness[:, None]], dim=1)
        scaled_vectors = [vectors * math.sqrt(vectors.shape[1]) for vectors in unit_vectors]
        return torch.cat([*scaled_vectors, 3 * geometry], dim=1)

    def get_embeddings(self, inputs: Tensor) -> Tensor:
        """Return the unadapted embeddings [K, d] in `inputs`."""
        return inputs[:, : self.embedding_dim] / math.sqrt(self.embedding_dim)

    def forward(self, inputs: Tensor) -> Tensor:
        residuals = self.layers(inputs - self.input_mean) * _ADAPTER_OUTPUT_SCALE / LOGIT_SCALE
        return self.get_embeddings(inputs) + residuals


class ScoreCalibrator(nn.Module):
    """Maps the evidence for a name in a region to the logit that the box is right."""

    def __init__(self) -> None:
        super().__init__()
        self.evidence_mean = nn.Buffer(torch.zeros(_EVIDENCE_DIM))
        self.evidence_std = nn.Buffer(torch.ones(_EVIDENCE_DIM))
        self.layers = nn.Sequential(
            nn.Linear(_EVIDENCE_DIM, _CALIBRATOR_DIM),
            nn.GELU(),
            nn.Linear(_CALIBRATOR_DIM, _CALIBRATOR_DIM),
            nn.GELU(),
            nn.Linear(_CALIBRATOR_DIM, 1),
        )

    def forward(self, evidence: Tensor) -> Tensor:
        return self.layers((evidence - self.evidence_mean) / self.evidence_std)[:, 0]


class NameScorer(nn.Module):
    def __init__(
        self, adapter: RegionAdapter, calibrator: ScoreCalibrator, entry_embeddings: Tensor
    ) -> None:
        """`entry_embeddings` [V, d] are those of the vocabulary, which stores them itself."""
        super().__init__()
        self.adapter = adapter
        self.calibrator = calibrator
        self.entry_embeddings = nn.Buffer(entry_embeddings, persistent=False)

    def save(self, path: Path) -> None:
        save_arrays(path, export_state(self), {"input_dim": len(self.adapter.input_mean)})

    @classmethod
    def load(cls, path: Path, entry_embeddings: Tensor) -> Self:
        arrays, record = load_arrays(path)
        adapter = RegionAdapter(entry_embeddings.shape[1], record["input_dim"])
        scorer = cls(adapter, ScoreCalibrator(), entry_embeddings)
        import_state(scorer, arrays, path)
        return scorer.eval()

    def forward(self, regions: OpenVocabularyRegions, queries: NameQueries) -> Tensor:
        """Return scores [K, C]. A column depends on no other query."""
        columns = []
        for start in range(0, len(queries.is_new), _NAME_BATCH_SIZE):
            batch = queries.select_names(slice(start, start + _NAME_BATCH_SIZE))
            is_candidate, evidence = self.collect_evidence(regions, batch)
            scores = torch.zeros_like(is_candidate, dtype=torch.float32)
            scores[is_candidate] = self.calibrator(evidence).sigmoid()
            scores *= self._compute_kind_factors(regions.embeddings, batch)
            columns.append(decay_duplicates(regions.boxes, scores))
        return torch.cat(columns, dim=1)

    def collect_evidence(
        self, regions: OpenVocabularyRegions, queries: NameQueries
    ) -> tuple[Tensor, Tensor]:
        """Return a mask [K, C] of the P probable pairs, and their evidence [P, 14]."""
        boxes = regions.boxes
        objectness = regions.objectness[:, None]
        adapted_embeddings = self.adapter(self.adapter.build_inputs(regions))
        probabilities = self._compute_probabilities(adapted_embeddings, queries)
        locations = regions.embedding_map.flatten(0, 1)
        location_probabilities = self._compute_probabilities(l2_normalize(locations), queries)
        probability_map = location_probabilities.unflatten(0, regions.embedding_map.shape[:2])
        box_means = average_pool_boxes(probability_map, boxes, 1.0)
        image_means = location_probabilities.mean(dim=0)
        image_embedding = l2_normalize(locations.mean(dim=0, keepdim=True))
        log_sizes = _compute_log_sizes(regions)
        areas = log_sizes.sum(dim=1, keepdim=True).exp()
        fractions = [
            box_means,
            average_pool_boxes(probability_map, boxes, _CORE_FRACTION),
            compute_surround_weights(boxes, probability_map.shape[:2]) @ location_probabilities,
            box_means * areas / image_means.clamp(min=1e-20),  # the box's part of the image's total
            image_means,
            location_probabilities.amax(dim=0),
            self._compute_probabilities(image_embedding, queries),
            (probabilities * objectness**_OBJECTNESS_POWER).amax(dim=0),
            (LOGIT_SCALE * regions.embeddings @ self.entry_embeddings.T).softmax(1).amax(1, True),
        ]
        unadapted_probabilities = self._compute_probabilities(regions.embeddings, queries)
        features = [
            *(
                item.logit(_EPSILON)
                for item in (probabilities, unadapted_probabilities, objectness)
            ),
            *log_sizes.split(1, dim=1),
            *((fraction + _EPSILON).log() for fraction in fractions),
        ]
        is_candidate = (probabilities > _MIN_PROBABILITY) & (objectness > 0)
        return is_candidate, torch.stack(torch.broadcast_tensors(*features), dim=2)[is_candidate]

    def _compute_probabilities(self, embeddings: Tensor, queries: NameQueries) -> Tensor:
        """Return [R, C] the softmax mass of each name and its family, against the vocabulary."""
        entry_probabilities, name_odds = self._compute_softmax(embeddings, queries)
        return (entry_probabilities @ queries.family_masks.T + name_odds) / (1 + name_odds)

    def _compute_kind_factors(self, embeddings: Tensor, queries: NameQueries) -> Tensor:
        """Return [R, C], which is 1 where a name is at least as probable as all of its rivals."""
        entry_probabilities, name_odds = self._compute_softmax(embeddings, queries)
        own_mass = entry_probabilities @ queries.own_masks.T + name_odds + 1e-30
        rival_mass = entry_probabilities @ queries.rival_masks.T
        return (2 * own_mass / (own_mass + rival_mass)).clamp(max=1)

    def _compute_softmax(self, embeddings: Tensor, queries: NameQueries) -> tuple[Tensor, Tensor]:
        """Return the softmax [R, V] over the entries, and new names' odds [R, C] against them."""
        entry_logits = LOGIT_SCALE * embeddings @ self.entry_embeddings.T
        name_logits = LOGIT_SCALE * embeddings @ queries.embeddings.T
        log_odds = name_logits - entry_logits.logsumexp(dim=1, keepdim=True)
        name_odds = log_odds.clamp(max=_MAX_LOG_ODDS).exp() * queries.is_new
        return entry_logits.softmax(dim=1), name_odds


def _compute_log_sizes(regions: OpenVocabularyRegions) -> Tensor:
    return (regions.boxes[:, 2:] - regions.boxes[:, :2]).clamp(min=1e-3).log()
