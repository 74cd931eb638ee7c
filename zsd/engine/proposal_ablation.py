"""The recall of held-out objects with each step of the proposal network removed."""

import torch
from torch import Tensor

from zsd.data.image_dataset import ImageDataset
from zsd.engine.parallel import map_on_cores
from zsd.methods.shared.box_iou import compute_box_iou
from zsd.models.backbone import FeatureMapSource, stack_images
from zsd.models.box_ops import split_boxes_by_image
from zsd.models.proposal_network import DenseOutputs, ProposalNetwork
from zsd.models.proposal_selection import select_by_nms

ABLATIONS = ("all", "no_fine_level", "no_box_head", "no_head_score", "hard_nms")
_HARD_NMS_THRESHOLD = 0.6
_PROPOSAL_COUNTS = (3, 10, 100)
_IOU_PERCENTAGES = (50, 75)


def compute_best_ious(
    source: FeatureMapSource, network: ProposalNetwork, dataset: ImageDataset
) -> Tensor:
    """Return [objects, ablations, proposal counts] each object's best IoU with a top proposal."""
    compute_device = source.backbone.compute_device
    ground_truth = split_boxes_by_image(dataset.annotations)

    def compute_image_ious(image_index: int) -> Tensor:
        feature_maps = source.get_feature_maps(dataset.get_images([image_index]))
        with compute_device.autocast():
            outputs = network(stack_images(feature_maps, compute_device.device))
            selections = _select_ablated_proposals(network, outputs)
        boxes = torch.cat([selections[name][0] for name in ABLATIONS]).cpu()
        ious = compute_box_iou(ground_truth[image_index][:, None, None], boxes)
        return torch.stack([ious[..., :count].amax(-1) for count in _PROPOSAL_COUNTS], dim=-1)

    return torch.cat(list(map_on_cores(compute_image_ious, range(len(dataset)))))


def summarize_recalls(best_ious: Tensor) -> list[dict[str, object]]:
    """Return a row of recalls in percent for each ablation."""
    rows = []
    for ablation, ablation_ious in zip(ABLATIONS, best_ious.unbind(1), strict=True):
        row: dict[str, object] = {"proposals": ablation, "objects": len(best_ious)}
        for percentage in _IOU_PERCENTAGES:
            for count, ious in zip(_PROPOSAL_COUNTS, ablation_ious.T, strict=True):
                recall = (ious >= percentage / 100).float().mean().item()
                row[f"recall{percentage}_best{count}"] = round(100 * recall, 2)
        rows.append(row)
    return rows


def _select_ablated_proposals(
    network: ProposalNetwork, outputs: DenseOutputs
) -> dict[str, tuple[Tensor, Tensor]]:
    """Return the boxes and scores of each of `ABLATIONS`, in the order of their selection."""
    dense_scores = outputs.iou_logits.sigmoid()
    candidates = network.select_candidates(outputs.boxes, dense_scores)
    boxes, scores = network.refine_candidates(outputs, *candidates)
    coarse = slice(outputs.coarse_shape.numel())
    coarse_candidates = network.select_candidates(outputs.boxes[:, coarse], dense_scores[:, coarse])
    return {
        "all": network.select_proposals(boxes, scores),
        "no_fine_level": network.select_proposals(
            *network.refine_candidates(outputs, *coarse_candidates)
        ),
        "no_box_head": network.select_proposals(*candidates),
        "no_head_score": network.select_proposals(boxes, candidates[1]),
        "hard_nms": select_by_nms(boxes, scores, network.proposal_count, _HARD_NMS_THRESHOLD),
    }
