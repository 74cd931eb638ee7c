"""The second stage of the proposal network, which regresses and rescores each box."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from zsd.layers.torchvision_ops import apply_roi_align
from zsd.models.box_ops import scale_boxes
from zsd.models.self_similarity import compute_box_similarities

_BIN_COUNT = 7
_FEATURE_CONTEXT = 1.4  # the size of the pooled area, relative to the box's
_LOG_SIZE_OFFSET = 2
_MIN_BOX_SIZE = 1e-3
_HIDDEN_DIM = 256
_DELTA_SCALE = 0.2  # the fraction of the box's size by which one unit of output moves an edge


class ProposalBoxHead(nn.Module):
    """Reads the fine level and the backbone's self-similarity around each box."""

    def __init__(self, fine_channels: int, feature_map_count: int) -> None:
        super().__init__()
        input_dim = _BIN_COUNT**2 * (fine_channels + feature_map_count) + 2
        self.hidden_layers = nn.Sequential(
            nn.Linear(input_dim, _HIDDEN_DIM),
            nn.GELU(),
            nn.Linear(_HIDDEN_DIM, _HIDDEN_DIM),
            nn.GELU(),
        )
        self.predictor = BoxPredictor(_HIDDEN_DIM)

    def forward(
        self, fine_level: Tensor, unit_maps: Sequence[Tensor], boxes: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the regressed `boxes` [B, R, 4], and logits [B, R] of their IoU with an object."""
        sizes = (boxes[..., 2:] - boxes[..., :2]).clamp(min=_MIN_BOX_SIZE)
        inputs = [
            _align_features(fine_level, scale_boxes(boxes, _FEATURE_CONTEXT)),
            *(compute_box_similarities(unit_map, boxes, _BIN_COUNT) for unit_map in unit_maps),
            sizes.log() + _LOG_SIZE_OFFSET,
        ]
        deltas, iou_logits = self.predictor(self.hidden_layers(torch.cat(inputs, dim=-1)))
        return boxes + _DELTA_SCALE * deltas * sizes.tile(2), iou_logits


class BoxPredictor(nn.Linear):
    """Predicts four box parameters and an IoU logit in fp32, starting from 0 and a low IoU."""

    _INITIAL_IOU_LOGIT = -1.5

    def __init__(self, input_dim: int) -> None:
        super().__init__(input_dim, 5)
        nn.init.normal_(self.weight, std=0.01)
        self.bias.data = torch.tensor([0, 0, 0, 0, self._INITIAL_IOU_LOGIT])

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        with torch.autocast(features.device.type, enabled=False):
            outputs = super().forward(features.float())
        return outputs[..., :4], outputs[..., 4]


def _align_features(feature_maps: Tensor, boxes: Tensor) -> Tensor:
    """Return [B, R, D * bins * bins] the RoIAlign of `feature_maps` [B, H, W, D] over `boxes`."""
    _, height, width, _ = feature_maps.shape
    scaled_boxes = boxes * boxes.new_tensor([width, height, width, height])
    channels_first = feature_maps.movedim(3, 1).float()
    features = apply_roi_align(channels_first, scaled_boxes, _BIN_COUNT)
    return features.reshape(*boxes.shape[:2], -1)
