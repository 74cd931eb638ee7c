"""Converting scored boxes to detections."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms

from zsd.config.training import PostprocessConfig
from zsd.models.postprocessing import postprocess_detections


@given(st.integers(0, 2**32 - 1))
def test_nms_matches_torchvision(seed):
    generator = torch.Generator().manual_seed(seed)
    top_left = torch.rand(2, 12, 2, generator=generator) / 3
    sizes = 0.2 + torch.rand(2, 12, 2, generator=generator) / 3
    boxes = torch.cat([top_left, top_left + sizes], dim=2)
    scores = torch.rand(2, 12, 3, generator=generator)
    config = PostprocessConfig(per_image=10)
    detections = postprocess_detections(boxes, scores, np.full((2, 2), 100), config)

    labels = torch.arange(3).repeat(12)
    for image_index, flat_scores in enumerate(scores.flatten(1)):
        flat_boxes = boxes[image_index].repeat_interleave(3, dim=0)
        kept_indices = batched_nms(flat_boxes, flat_scores, labels, config.nms)[: config.per_image]
        actual = detections.select(detections.image_indices == image_index)
        assert actual.scores.tolist() == flat_scores[kept_indices].tolist()
        assert actual.labels.tolist() == labels[kept_indices].tolist()
