"""The class-agnostic, anchor-free proposal network. Boxes are normalized xyxy."""

from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from zsd.config.regions import ProposalConfig
from zsd.models.backbone import ProposalInputs
from zsd.models.box_ops import clip_boxes
from zsd.models.feature_pyramid import FeaturePyramid, FeatureStandardizer, PyramidLayout
from zsd.models.proposal_box_head import BoxPredictor, ProposalBoxHead
from zsd.models.proposal_selection import select_by_nms, select_by_soft_nms
from zsd.models.proposals import ProposalGenerator, Proposals, compute_location_centers
from zsd.models.self_similarity import convert_to_unit_vectors
from zsd.models.single_scale_network import SingleScaleNetwork
from zsd.models.state_dict import import_state
from zsd.utils.files import load_arrays
from zsd.utils.schema import parse_config

CANDIDATE_FACTOR = 3  # of the boxes that the box head refines to the proposals
SOFT_NMS_SIGMA = 2.0
_INITIAL_BOX_SIZES = (6, 4)  # of the coarse and the fine level, in its own spatial locations
_MAX_LOG_SCALE = 4


@dataclass(frozen=True)
class DenseOutputs:
    """The first stage's outputs at M spatial locations: the coarse level's, then the fine's."""

    boxes: Tensor  # [B, M, 4]
    iou_logits: Tensor  # [B, M]
    centers: Tensor  # [M, 2] of the locations
    strides: Tensor  # [M, 2]
    coarse_shape: torch.Size  # H, W
    fine_level: Tensor  # [B, 2H, 2W, C / 2]
    unit_maps: list[Tensor]  # the backbone's feature maps, as unit vectors


class ProposalNetwork(ProposalGenerator):
    """Each location of a two-level pyramid predicts a box and its IoU; a box head refines both."""

    def __init__(self, layout: PyramidLayout, config: ProposalConfig) -> None:
        super().__init__({"layout": asdict(layout), "config": asdict(config)})
        self.config = config
        self.standardizers = nn.ModuleList(map(FeatureStandardizer, layout.feature_dims))
        self.pyramid = FeaturePyramid(layout, config.channels)
        fine_channels = self.pyramid.fine_channels
        self.predictors = nn.ModuleList(map(BoxPredictor, (config.channels, fine_channels)))
        self.box_head = ProposalBoxHead(fine_channels, len(layout.feature_dims))

    def forward(self, batch: ProposalInputs) -> DenseOutputs:
        feature_maps = [
            standardize(feature_map)
            for standardize, feature_map in zip(
                self.standardizers, batch.proposal_maps, strict=True
            )
        ]
        unit_maps = list(map(convert_to_unit_vectors, feature_maps))
        coarse_level, fine_level = levels = self.pyramid(feature_maps, unit_maps, batch.pixels)
        outputs = map(_predict_level, levels, self.predictors, _INITIAL_BOX_SIZES)
        boxes, iou_logits, centers, strides = zip(*outputs, strict=True)
        return DenseOutputs(
            boxes=torch.cat(boxes, dim=1),
            iou_logits=torch.cat(iou_logits, dim=1),
            centers=torch.cat(centers),
            strides=torch.cat(strides),
            coarse_shape=coarse_level.shape[1:3],
            fine_level=fine_level,
            unit_maps=unit_maps,
        )

    def refine_boxes(self, outputs: DenseOutputs, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the regressed `boxes` [B, R, 4], and logits [B, R] of their IoU with an object."""
        return self.box_head.forward(outputs.fine_level, outputs.unit_maps, boxes)

    def select_candidates(self, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        """Return those of the first stage's `boxes` that the box head refines, and their scores."""
        count = CANDIDATE_FACTOR * self.proposal_count
        return select_by_nms(boxes, scores, count, self.config.nms)

    def refine_candidates(
        self, outputs: DenseOutputs, boxes: Tensor, scores: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the regressed, clipped `boxes` and the geometric mean of both stages' scores."""
        refined_boxes, iou_logits = self.refine_boxes(outputs, boxes)
        return clip_boxes(refined_boxes), (scores * iou_logits.sigmoid()).sqrt()

    def select_proposals(self, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        return select_by_soft_nms(boxes, scores, self.proposal_count, SOFT_NMS_SIGMA)

    def generate_proposals(self, batch: ProposalInputs) -> Proposals:
        outputs = self.forward(batch)
        scores = outputs.iou_logits.sigmoid()
        candidates = self.select_candidates(outputs.boxes, scores)
        boxes, objectness = self.select_proposals(*self.refine_candidates(outputs, *candidates))
        predictions = torch.cat([clip_boxes(outputs.boxes), scores[..., None]], dim=-1)
        coarse_predictions = predictions[:, : outputs.coarse_shape.numel()]
        return Proposals(boxes, objectness, coarse_predictions.unflatten(1, outputs.coarse_shape))


def load_proposal_network(path: Path, device: torch.device) -> ProposalGenerator:
    """Load the network that this or any earlier release saved at `path`."""
    arrays, record = load_arrays(path)
    network: ProposalGenerator
    if "layout" in record:
        layout = parse_config(PyramidLayout, record["layout"], str(path))
        network = ProposalNetwork(layout, parse_config(ProposalConfig, record["config"], str(path)))
    else:
        network = SingleScaleNetwork(record)
    import_state(network, arrays, path)
    return network.to(device).to(memory_format=torch.channels_last).eval()


def _predict_level(
    level: Tensor, predictor: nn.Module, initial_size: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the boxes, IoU logits, centers and strides of each location of `level`."""
    _, height, width, _ = level.shape
    centers = compute_location_centers(height, width, level.device)
    stride = 2 * centers[0]
    deltas, iou_logits = predictor(level.flatten(1, 2))
    distances = deltas.clamp(max=_MAX_LOG_SCALE).exp() * stride.tile(2) * initial_size / 2
    boxes = torch.cat([centers - distances[..., :2], centers + distances[..., 2:]], dim=-1)
    return boxes, iou_logits, centers, stride.expand_as(centers)
