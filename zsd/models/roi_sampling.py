"""The rule by which both regimes label proposals for training."""

from torch import Tensor

from zsd.utils.files import Array


def label_proposals[T: (Array, Tensor)](
    max_iou: T,
    matches_ignored_box: T,
    foreground_iou_threshold: float,
    background_iou_range: tuple[float, float],
) -> tuple[T, T]:
    """Return masks of the foreground and the background proposals.

    `max_iou` is each proposal's highest IoU with any ground-truth box, and `matches_ignored_box`
    says whether that box is a crowd, is difficult, or is of a class that is not being trained. A
    proposal that overlaps such a match is neither foreground nor background.
    """
    is_usable = ~find_ignored_proposals(max_iou, matches_ignored_box)
    lower_iou, upper_iou = background_iou_range
    is_foreground = is_usable & (max_iou > foreground_iou_threshold)
    is_background = is_usable & (max_iou > lower_iou) & (max_iou < upper_iou)
    return is_foreground, is_background


def find_ignored_proposals[T: (Array, Tensor)](max_iou: T, matches_ignored_box: T) -> T:
    return matches_ignored_box & (max_iou > 0)
