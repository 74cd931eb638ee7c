"""The background learnable cascade (Zheng et al., ACCV 2020)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from zsd.methods.shared.box_iou import compute_box_iou
from zsd.methods.shared.layers import zero_linear
from zsd.methods.shared.method import Config, Method, Regions
from zsd.utils.schema import POSITIVE

_IOU_THRESHOLDS = (0.5, 0.6, 0.7)  # for foreground, per stage
_LOSS_WEIGHTS = (1.0, 0.5, 0.25)
_STAGE_COUNT = len(_IOU_THRESHOLDS)
_BOX_DELTA_SCALE = 10  # regression deltas are in tenths of the box size
_SAMPLE_POSITIONS = (0.25, 0.5, 0.75)  # along each axis, as fractions of the box size
_DENSE_FEATURE_DIM = len(_SAMPLE_POSITIONS) ** 2 * 5  # four offsets and a score per point


@dataclass(frozen=True)
class BLCConfig(Config):
    hidden: Annotated[int, POSITIVE] = 64  # the hidden dimension of each box regressor


class CascadeStage(NamedTuple):
    boxes: Tensor  # [R, 4] the input boxes
    features: Tensor  # [R, ...] the input of the stage's classifier
    refined_boxes: Tensor  # [R, 4]


class BackgroundLearnableCascade(Method[BLCConfig]):
    """Three stages with increasing IoU thresholds, each of which classifies and regresses a box.

    On cached regions, a stage reads the region's feature, the dense predictions inside its current
    box, and the previous stage's embedding. End to end, the network regresses the box and pools it
    again, and each stage reads its own pooled feature.
    """

    cascade = _IOU_THRESHOLDS
    score_competition = "transferred"
    stored_names: ClassVar[dict[str, str]] = {
        "background_projection": "t",
        "stage_projections": "embed",
        "flow_gates": "flow",
        "box_regressors": "move",
    }

    def build(self) -> None:
        feature_dim = self.task.feature_width
        vector_dim = self.task.vector_width
        hidden_dim = self.config.hidden
        self.has_stage_features = self.task.stage_count > 1
        if self.has_stage_features:
            stage_feature_dim = feature_dim // _STAGE_COUNT
        else:
            stage_feature_dim = feature_dim + _DENSE_FEATURE_DIM

        self.v_b = nn.Parameter(self.task.seen.mean(dim=0))  # the learned background vector
        self.background_projection = nn.Linear(feature_dim, vector_dim)
        self.stage_projections = nn.ModuleList(
            zero_linear(stage_feature_dim, vector_dim) for _ in range(_STAGE_COUNT)
        )
        # Semantic information flow: the logits of a gate on the previous stage's embedding.
        self.flow_gates = nn.Parameter(torch.zeros(_STAGE_COUNT, vector_dim))
        self.box_regressors = nn.ModuleList(
            nn.Sequential(
                nn.Linear(_DENSE_FEATURE_DIM, hidden_dim), nn.ReLU(), zero_linear(hidden_dim, 4)
            )
            for _ in range(_STAGE_COUNT)
        )

    def background_vector(self) -> Tensor:
        return self.v_b

    def loss(self, regions: Regions, labels: Tensor) -> Tensor:
        is_background = labels == self.background
        loss = functional.binary_cross_entropy_with_logits(
            self._compute_background_logits(regions), is_background.float()
        )
        for index, (stage, logits) in enumerate(self._classify_stages(regions)):
            iou = compute_box_iou(stage.boxes, regions.targets)
            is_foreground = ~is_background & (iou >= _IOU_THRESHOLDS[index])
            stage_labels = labels.where(is_foreground, self.background)
            classification_loss = functional.cross_entropy(logits, stage_labels)
            box_loss = _compute_box_regression_loss(stage, regions.targets, is_foreground)
            loss = loss + _LOSS_WEIGHTS[index] * (classification_loss + box_loss)
        return loss

    def score(self, regions: Regions, class_vectors: Tensor) -> Tensor:
        stage_scores = [
            logits.softmax(dim=1)[:, :-1] for _, logits in self._classify_stages(regions)
        ]
        scores = self.transfer_seen_scores(torch.stack(stage_scores).mean(dim=0), class_vectors)
        background_logits = self._compute_background_logits(regions)
        return scores * (-background_logits[:, None]).sigmoid()

    def refine(self, regions: Regions) -> Tensor:
        if self.has_stage_features:
            return regions.boxes
        last_stage = list(self._regress_stages(regions))[-1]
        return last_stage.refined_boxes.clamp(0, 1)

    def _compute_background_logits(self, regions: Regions) -> Tensor:
        """Return [R], the dot product of `v_b` with each projected feature."""
        projection = self.background_projection
        return regions.features @ (self.v_b @ projection.weight) + self.v_b @ projection.bias

    def _classify_stages(self, regions: Regions) -> Iterator[tuple[CascadeStage, Tensor]]:
        """Yield each stage with its logits [R, S + 1]."""
        class_vectors = torch.cat([self.task.seen, self.v_b[None]])
        embeddings = torch.zeros_like(self.v_b)
        stages = (
            _split_stages(regions) if self.has_stage_features else self._regress_stages(regions)
        )
        for project, gate, stage in zip(
            self.stage_projections, self.flow_gates, stages, strict=True
        ):
            embeddings = project(stage.features) + embeddings * gate.sigmoid()
            yield stage, embeddings @ class_vectors.T

    def _regress_stages(self, regions: Regions) -> Iterator[CascadeStage]:
        """Yield the stages for cached regions. Each takes the refined boxes of the previous one."""
        boxes = regions.boxes
        for regressor in self.box_regressors:
            dense_features = sample_dense_predictions(regions, boxes)
            deltas = regressor(dense_features)
            refined_boxes = boxes + deltas * _compute_box_scales(boxes) / _BOX_DELTA_SCALE
            features = torch.cat([regions.features, dense_features], dim=1)
            yield CascadeStage(boxes, features, refined_boxes)
            boxes = refined_boxes.detach().clamp(0, 1)


def sample_dense_predictions(regions: Regions, boxes: Tensor) -> Tensor:
    """Sample `regions.dense_predictions` at a 3 x 3 grid of points inside each of `boxes`.

    Returns [R, 45]: the 9 x 4 offsets from the box to the predicted boxes, then their 9 scores.
    """
    grid_size = regions.dense_predictions.shape[1]
    positions = boxes.new_tensor(_SAMPLE_POSITIONS)
    sizes = boxes[:, 2:] - boxes[:, :2]
    coordinates = boxes[:, :2, None] + sizes[:, :, None] * positions  # [R, 2, 3]
    x, y = (coordinates * grid_size).long().clamp(0, grid_size - 1).unbind(1)
    row_indices = regions.image[:, None, None] * grid_size + y[:, :, None]
    flat_indices = row_indices * grid_size + x[:, None]  # [R, 3, 3]
    predictions = regions.dense_predictions.flatten(0, 2)[flat_indices.flatten(1)]  # [R, 9, 5]
    offsets = (predictions[..., :4] - boxes[:, None]) / _compute_box_scales(boxes)[:, None]
    return torch.cat([offsets.clamp(-1, 1).flatten(1) * 4, predictions[..., 4]], dim=1)


def _split_stages(regions: Regions) -> Iterator[CascadeStage]:
    """Yield the stages that the end-to-end network ran.

    The network has its own box regression. The refined boxes here are the targets, which makes
    this method's regression loss zero.
    """
    for index, features in enumerate(regions.features.chunk(_STAGE_COUNT, dim=1)):
        boxes = regions.boxes if regions.stage_boxes is None else regions.stage_boxes[:, index]
        yield CascadeStage(boxes, features, regions.targets)


def _compute_box_regression_loss(
    stage: CascadeStage, targets: Tensor, is_foreground: Tensor
) -> Tensor:
    """Return the smooth L1 loss of the foreground boxes, averaged over all regions."""
    errors = (stage.refined_boxes - targets) / _compute_box_scales(stage.boxes) * _BOX_DELTA_SCALE
    losses = functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none")
    return (losses.sum(dim=1) * is_foreground).mean()


def _compute_box_scales(boxes: Tensor) -> Tensor:
    """Return (width, height, width, height) of each of `boxes`, to scale xyxy offsets."""
    return (boxes[:, 2:] - boxes[:, :2]).clamp(min=1e-3).repeat(1, 2)
