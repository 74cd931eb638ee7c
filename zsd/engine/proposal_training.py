"""Training the proposal network on stored feature maps and the boxes of seen classes."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from zsd.config.regions import ProposalConfig
from zsd.engine.optimization import minimize_losses
from zsd.engine.proposal_losses import compute_proposal_losses
from zsd.models.backbone import FeatureMaps, stack_images
from zsd.models.batching import group_indices
from zsd.models.box_ops import flip_boxes, split_boxes_by_image
from zsd.models.device import ComputeDevice
from zsd.models.feature_pyramid import FeatureStandardizer, PyramidLayout
from zsd.models.proposal_network import ProposalNetwork
from zsd.structures.annotations import Annotations

_BATCH_SIZE = 2  # a small dataset gains more from many steps than from large ones
_WEIGHT_DECAY = 0.05
_MAX_GRADIENT_NORM = 2
_STATISTICS_IMAGE_COUNT = 32
_MIN_CLASS_BOX_COUNT = 10  # rarer classes are weighted as if they had this many boxes


def train_proposal_network(
    images: Sequence[FeatureMaps],
    annotations: Annotations,
    config: ProposalConfig,
    compute_device: ComputeDevice,
    seed: int,
) -> ProposalNetwork:
    """Train on the feature maps of each image of `annotations`."""
    torch.manual_seed(seed)
    device = compute_device.device
    has_boxes = annotations.find_images_with(annotations.classes)
    images = list(itertools.compress(images, has_boxes))
    annotations = annotations.select_images(has_boxes)
    batches = _sample_batches(images, config.epochs, np.random.default_rng(seed))
    network = _create_network(images, config).to(device).to(memory_format=torch.channels_last)
    ground_truth = split_boxes_by_image(annotations)
    box_weights = _compute_box_weights(annotations, config.balance)

    def stack_padded(tensors: Sequence[Tensor], indices: list[int]) -> Tensor:
        padded = pad_sequence([tensors[index] for index in indices], batch_first=True)
        return padded.to(device, non_blocking=True)

    def generate_losses() -> Iterator[Tensor]:
        progress = tqdm(batches, "proposal network", unit="step", disable=None)
        for step, indices in enumerate(progress):
            batch = stack_images([images[index] for index in indices], device)
            boxes = stack_padded(ground_truth, indices)
            if step % 2 == 1:
                batch = batch.flip_horizontally()
                boxes = flip_boxes(boxes)
            weights = stack_padded(box_weights, indices)
            with compute_device.autocast():
                losses = compute_proposal_losses(network, network(batch), boxes, weights)
            yield torch.stack(list(losses.values())).sum()

    minimize_losses(
        network,
        generate_losses(),
        len(batches),
        config.lr,
        _WEIGHT_DECAY,
        "the proposal network",
        max_gradient_norm=_MAX_GRADIENT_NORM,
        scaler=compute_device.create_gradient_scaler(),
    )
    return network.eval()


def _create_network(images: Sequence[FeatureMaps], config: ProposalConfig) -> ProposalNetwork:
    network = ProposalNetwork(PyramidLayout.from_example(images[0]), config)
    sampled_images = images[:: max(1, len(images) // _STATISTICS_IMAGE_COUNT)]
    for index, standardizer in enumerate(network.standardizers):
        assert isinstance(standardizer, FeatureStandardizer)
        standardizer.fit_statistics([image.proposal_maps[index] for image in sampled_images])
    return network


def _compute_box_weights(annotations: Annotations, balance: float) -> tuple[Tensor, ...]:
    """Return each image's weights [G]: the box count of the class to the power -`balance`."""
    box_counts = np.bincount(annotations.labels).clip(min=_MIN_CLASS_BOX_COUNT)
    weights = torch.from_numpy(box_counts[annotations.labels] ** -float(balance)).float()
    return (weights / weights.mean()).tensor_split(annotations.compute_box_offsets()[1:-1].tolist())


def _sample_batches(
    images: Sequence[FeatureMaps], epoch_count: int, generator: np.random.Generator
) -> list[list[int]]:
    """Return the batches of every epoch. The images of a batch have one aspect ratio."""
    groups = group_indices(image.get_shapes() for image in images)
    batches = []
    for _ in range(epoch_count):
        epoch_batches = [
            list(batch)
            for group in groups
            for batch in itertools.batched(
                generator.permutation(group).tolist(), _BATCH_SIZE, strict=False
            )
        ]
        batches += [epoch_batches[index] for index in generator.permutation(len(epoch_batches))]
    return batches
