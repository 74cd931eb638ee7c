"""Pooling region features from the region maps."""

import pytest
import torch

from zsd.models.region_pooling import compute_surround_weights, pool_context, pool_regions


def test_surround_is_the_margin_of_one_location_around_a_small_box():
    box = torch.tensor([[2 / 8, 2 / 6, 4 / 8, 3 / 6]])
    expected = torch.zeros(6, 8)
    expected[1:4, 1:5] = 1 / 10
    expected[2, 2:4] = 0
    torch.testing.assert_close(compute_surround_weights(box, (6, 8)).view(6, 8), expected)


def test_surround_outside_the_image_has_no_weight():
    boxes = torch.tensor([[0, 0, 1, 1], [0, 0, 0, 0.0]])  # the second is padding
    assert compute_surround_weights(boxes, (4, 4)).sum(1).tolist() == pytest.approx(
        [0, 0.25], abs=1e-6
    )


@pytest.mark.parametrize(("surround_weight", "expected"), [(0, 5), (0.5, 4)])
def test_feature_is_the_box_mean_less_the_weighted_surround(surround_weight, expected):
    region_map = torch.full((8, 8, 1), 2.0)
    region_map[2:6, 2:6] = 5
    box = torch.tensor([[0.25, 0.25, 0.75, 0.75]])
    assert pool_regions([region_map], box, 1, surround_weight).item() == pytest.approx(expected)


def test_layers_contribute_equally_whatever_their_scale():
    torch.manual_seed(0)
    first_map, second_map = torch.randn(4, 4, 6), torch.randn(4, 4, 10)
    full_image_box = torch.tensor([[0.0, 0, 1, 1]])
    features = pool_regions([first_map, second_map], full_image_box, 1, 0.5)
    scaled_features = pool_regions([first_map, 100 * second_map], full_image_box, 1, 0.5)
    assert features.shape == (1, 16)
    torch.testing.assert_close(features, scaled_features, atol=1e-3, rtol=0)
    torch.testing.assert_close(pool_context([first_map, second_map], 1)[0], features)
