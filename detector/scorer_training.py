"""Training the default detector's adapter and calibrator on a CPU."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from zsd.embeddings.concept_vocabulary import ConceptVocabulary
from zsd.embeddings.name_queries import NameQueries
from zsd.engine.optimization import minimize_losses
from zsd.methods.shared.box_iou import compute_box_iou
from zsd.models.box_ops import split_boxes_by_image
from zsd.models.duplicate_decay import compute_coverage, decay_duplicates
from zsd.models.name_scorer import LOGIT_SCALE, NameScorer, RegionAdapter, ScoreCalibrator
from zsd.models.open_vocabulary_regions import OpenVocabularyRegions
from zsd.structures.annotations import Annotations

_FOREGROUND_IOU = 0.5
_BACKGROUND_IOU = 0.3
_BACKGROUND_OBJECTNESS_POWER = 3  # of the weights with which background regions are sampled
_CLASS_BALANCE = 0.5  # a class's samples have the weight (count + _PRIOR_COUNT) ** -_CLASS_BALANCE
_PRIOR_COUNT = 20
_TARGET_IOU_RANGE = (0.35, 0.8)  # over which the calibrator's target rises from 0 to 1
_ADAPTER_BATCH_SIZE = 256
_CALIBRATOR_BATCH_SIZE = 1024
_WEIGHT_DECAY = 0.1


@dataclass(frozen=True)
class ScorerConfig:
    adapter_steps: int
    adapter_lr: float
    background_fraction: float  # of the adapter's samples
    calibrator_steps: int
    calibrator_lr: float
    folds: int
    nms: float
    absent_fraction: float  # of the absent classes that reach the threshold, in cross-validation


@dataclass(frozen=True)
class TrainingSource:
    """Images in which every object of the classes of `annotations` has a box."""

    annotations: Annotations
    queries: NameQueries  # of those classes
    iterate_regions: Callable[[], Iterator[OpenVocabularyRegions]]


@dataclass(frozen=True)
class _LabeledRegions:
    """The K regions of each of a source's N images, and their overlap with its C classes."""

    source: TrainingSource
    boxes: Tensor  # [N, K, 4]
    objectness: Tensor  # [N, K]
    adapter_inputs: Tensor  # [N, K, d + D + 3] in fp16
    ious: Tensor  # [N, K, C] the highest with an object of each class
    is_ignored: Tensor  # [N, K, C] whether most of the region is in a crowd or a difficult box

    @classmethod
    def from_source(cls, source: TrainingSource) -> Self:
        annotations = source.annotations
        offsets = annotations.compute_box_offsets()[1:-1].tolist()
        one_hot = functional.one_hot(torch.tensor(annotations.labels), len(annotations.classes))
        ignored_mask = torch.tensor(annotations.is_ignored)[:, None]
        images = zip(
            source.iterate_regions(),
            split_boxes_by_image(annotations),
            (one_hot * ~ignored_mask).tensor_split(offsets),
            (one_hot * ignored_mask).tensor_split(offsets),
            strict=True,
        )
        rows = []
        for regions, ground_truth, object_labels, ignored_labels in images:
            boxes = regions.boxes
            ious = compute_box_iou(boxes[:, None], ground_truth)[..., None]
            coverage = compute_coverage(boxes, ground_truth)[..., None]
            inputs = RegionAdapter.build_inputs(regions).half()
            class_ious = (ious * object_labels).amax(dim=1)
            is_ignored = (coverage * ignored_labels).amax(dim=1) > 0.5
            rows.append((boxes, regions.objectness, inputs, class_ious, is_ignored))
        return cls(source, *map(torch.stack, zip(*rows, strict=True)))


def train_scorer(
    sources: Sequence[TrainingSource], vocabulary: ConceptVocabulary, config: ScorerConfig
) -> tuple[NameScorer, list[tuple[Tensor, Tensor]]]:
    """Also return each source's boxes [N, K, 4] and cross-validated scores [N, K, C].

    The calibrator trains on the outputs of adapters that did not train on the image.
    """
    entry_embeddings = torch.from_numpy(vocabulary.embeddings)
    labeled_sets = list(map(_LabeledRegions.from_source, sources))
    calibrator = ScoreCalibrator()
    *fold_scorers, scorer = [
        NameScorer(
            _train_adapter(labeled_sets, entry_embeddings, config, held_out_fold),
            calibrator,
            entry_embeddings,
        )
        for held_out_fold in [*range(config.folds), -1]
    ]
    masks, evidence = zip(
        *(_collect_evidence(source, fold_scorers) for source in sources), strict=True
    )
    _train_calibrator(calibrator, labeled_sets, masks, torch.cat(evidence), config)
    outputs = []
    for labeled, mask, source_evidence in zip(labeled_sets, masks, evidence, strict=True):
        scores = torch.zeros(mask.shape)
        scores[mask] = calibrator(source_evidence).sigmoid().detach()
        decayed_scores = list(map(decay_duplicates, labeled.boxes, scores))
        outputs.append((labeled.boxes, torch.stack(decayed_scores)))
    return scorer, outputs


def _train_adapter(
    labeled_sets: list[_LabeledRegions],
    entry_embeddings: Tensor,
    config: ScorerConfig,
    held_out_fold: int,
) -> RegionAdapter:
    """The target is SigLIP's own softmax, restricted to the entries that the labels allow.

    An object allows its class's family, and a background region all but the annotated families.
    Image i is in the fold i modulo `config.folds`.
    """
    allowed_masks: list[Tensor] = []  # each source's classes, and then its background
    mask_indices = []
    foreground_weights = []
    background_weights = []
    for labeled in labeled_sets:
        family_masks = labeled.source.queries.family_masks.bool()
        max_ious, labels = labeled.ious.max(dim=2)
        is_trained = (torch.arange(len(labels)) % config.folds != held_out_fold)[:, None]
        is_foreground = is_trained & (max_ious >= _FOREGROUND_IOU)
        is_background = is_trained & (max_ious < _BACKGROUND_IOU) & ~labeled.is_ignored.any(dim=2)
        mask_indices.append(len(allowed_masks) + labels.where(is_foreground, len(family_masks)))
        allowed_masks += [*family_masks, ~family_masks.any(dim=0)]
        foreground_weights.append(is_foreground * _compute_class_weights(labeled)[labels])
        background_weights.append(is_background * labeled.objectness**_BACKGROUND_OBJECTNESS_POWER)
    foreground, background = (
        functional.normalize(torch.cat(weights).flatten(), p=1, dim=0)
        for weights in (foreground_weights, background_weights)
    )
    sample_weights = foreground.lerp(background, config.background_fraction)
    batches = _sample_batches(sample_weights, config.adapter_steps, _ADAPTER_BATCH_SIZE)
    inputs = torch.cat([labeled.adapter_inputs for labeled in labeled_sets]).flatten(0, 1)
    is_allowed = torch.stack(allowed_masks)
    region_mask_indices = torch.cat(mask_indices).flatten()

    embedding_dim = entry_embeddings.shape[1]
    adapter = RegionAdapter(embedding_dim, inputs.shape[1])
    adapter.input_mean.copy_(inputs[batches[:20].flatten()].float().mean(dim=0))

    def compute_loss(indices: Tensor) -> Tensor:
        batch = inputs[indices].float()
        teacher_logits = LOGIT_SCALE * adapter.get_embeddings(batch) @ entry_embeddings.T
        targets = teacher_logits.where(is_allowed[region_mask_indices[indices]], -torch.inf)
        logits = LOGIT_SCALE * adapter(batch) @ entry_embeddings.T
        return functional.cross_entropy(logits, targets.softmax(dim=1))

    losses = map(compute_loss, batches)
    minimize_losses(adapter, losses, len(batches), config.adapter_lr, _WEIGHT_DECAY, "the adapter")
    return adapter.eval()


@torch.no_grad()
def _collect_evidence(
    source: TrainingSource, fold_scorers: list[NameScorer]
) -> tuple[Tensor, Tensor]:
    """Return a mask [N, K, C] of the scored pairs, and their evidence."""
    results = [
        fold_scorers[index % len(fold_scorers)].collect_evidence(regions, source.queries)
        for index, regions in enumerate(source.iterate_regions())
    ]
    masks, evidence = zip(*results, strict=True)
    return torch.stack(masks), torch.cat(evidence)


def _train_calibrator(
    calibrator: ScoreCalibrator,
    labeled_sets: list[_LabeledRegions],
    masks: Sequence[Tensor],
    evidence: Tensor,
    config: ScorerConfig,
) -> None:
    pairs = list(zip(labeled_sets, masks, strict=True))
    ious = torch.cat([labeled.ious[mask] for labeled, mask in pairs])
    sample_weights = torch.cat(
        [(~labeled.is_ignored * _compute_class_weights(labeled))[mask] for labeled, mask in pairs]
    )
    min_iou, max_iou = _TARGET_IOU_RANGE
    targets = ((ious - min_iou) / (max_iou - min_iou)).clamp(0, 1)
    calibrator.evidence_mean.copy_(evidence.mean(dim=0))
    calibrator.evidence_std.copy_(evidence.std(dim=0).clamp(min=1e-3))
    batches = _sample_batches(sample_weights, config.calibrator_steps, _CALIBRATOR_BATCH_SIZE)
    losses = (
        functional.binary_cross_entropy_with_logits(calibrator(evidence[indices]), targets[indices])
        for indices in batches
    )
    minimize_losses(calibrator, losses, len(batches), config.calibrator_lr, 0, "the calibrator")


def _compute_class_weights(labeled: _LabeledRegions) -> Tensor:
    region_counts = (labeled.ious >= _FOREGROUND_IOU).sum(dim=(0, 1))
    return (region_counts + _PRIOR_COUNT) ** -_CLASS_BALANCE


def _sample_batches(weights: Tensor, step_count: int, batch_size: int) -> Tensor:
    """Return [step_count, batch_size] indices into `weights`."""
    cumulative_weights = weights.double().cumsum(dim=0)
    quantiles = torch.rand(step_count, batch_size, dtype=torch.float64) * cumulative_weights[-1]
    return torch.searchsorted(cumulative_weights, quantiles)
