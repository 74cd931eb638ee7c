"""The `end_to_end` and `presets` sections of params.yaml."""

import math
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, Self

from zsd.utils.schema import FRACTION, NON_NEGATIVE, POSITIVE, POSITIVE_FRACTION

PositiveInt = Annotated[int, POSITIVE]

PAPER_SCORED_METHODS = (
    *("ms_zero", "ms_zero_pp", "ms_zero_s", "ms_zero_v", "devise", "conse"),
    *("mlc", "blc", "pl", "sb", "san"),
)
"""`scoring: paper` applies to these. Others may need the RPN's score to reject background."""

PAPER_CALIBRATION = {"temperature": 0.0, "seen_temperature": 0.0, "objectness_power": 0.0}


@dataclass(frozen=True)
class PresetConfig:
    """An entry under `presets`: a Faster R-CNN and its schedule. The defaults are standard."""

    architecture: Literal["resnet18", "resnet50", "resnet101"]
    weights: str  # a hub name or a directory
    # pyramid: RoIs are pooled from an FPN and pass through two linear layers.
    # c4: they are pooled from C4 and pass through the ResNet's last stage.
    # c5: they are pooled from C5 and averaged.
    pooling: Literal["pyramid", "c4", "c5"]
    epochs: Annotated[float, POSITIVE]
    lr: Annotated[float, POSITIVE]
    batch: PositiveInt  # images per optimizer step, over all processes
    min_size: PositiveInt = 600
    max_size: PositiveInt = 1000
    first_trained_stage: Literal[1, 2, 3, 4] = 2
    optimizer: Literal["sgd", "adamw"] = "sgd"
    momentum: Annotated[float, FRACTION] = 0.9
    weight_decay: Annotated[float, NON_NEGATIVE] = 1e-4
    backbone_lr_factor: Annotated[float, POSITIVE] = 1.0
    warmup_steps: Annotated[int, NON_NEGATIVE] = 0
    lr_milestones: list[float] = field(default_factory=list)  # epochs; each divides `lr` by 10
    rpn_post_nms_top_n_train: PositiveInt = 2000
    box_batch_size_per_image: PositiveInt = 128
    box_positive_fraction: Annotated[float, POSITIVE_FRACTION] = 0.25
    rpn_post_nms_top_n_test: PositiveInt = 300
    first_pyramid_stage: Literal[1, 2, 3] = 1  # the finest ResNet stage that feeds the FPN
    pyramid_channels: PositiveInt = 256
    canonical_scale: PositiveInt = 224  # the size of a RoI that is pooled at stride 16 of an FPN
    roi_size: PositiveInt | None = None  # default: 3 for c5, else 7
    # In pixels; with an FPN, one for each level. By default they are scaled to `min_size`.
    anchor_sizes: list[PositiveInt] | None = None
    # These two apply at inference only.
    # paper: no temperature softmax and no RPN factor. calibrated: the first values under `tune`.
    scoring: Literal["calibrated", "paper"] = "calibrated"
    box_nms_thresh: Annotated[float, POSITIVE_FRACTION] | None = None  # default: `evaluate.nms`

    def __post_init__(self) -> None:
        level_count = len(self.strides) + 1  # the RPN also runs on a coarser, pooled level
        if self.anchor_sizes == []:
            raise ValueError("anchor_sizes is empty")
        if self.pooling == "pyramid" and len(self.level_anchor_sizes) != level_count:
            raise ValueError(f"anchor_sizes needs one size for each of {level_count} FPN levels")

    @property
    def stage_channels(self) -> list[int]:
        """The output channels of each ResNet stage that runs on the whole image."""
        first_channels = 64 if self.architecture == "resnet18" else 256
        return [first_channels << index for index in range(3 if self.pooling == "c4" else 4)]

    @property
    def map_channels(self) -> int:
        """The channels of the feature maps from which RoIs are pooled."""
        return self.pyramid_channels if self.pooling == "pyramid" else self.stage_channels[-1]

    @property
    def strides(self) -> list[int]:
        """The stride of each feature map from which RoIs are pooled."""
        strides = [4 << index for index in range(len(self.stage_channels))]
        first_index = self.first_pyramid_stage - 1 if self.pooling == "pyramid" else -1
        return strides[first_index:]

    @property
    def level_anchor_sizes(self) -> tuple[tuple[float, ...], ...]:
        """The anchor sizes on each feature map of the RPN."""
        if self.pooling != "pyramid":
            defaults = [size * self.min_size / 600 for size in (64, 128, 256, 512)]
            return (tuple(self.anchor_sizes or defaults),)
        defaults = [8 * stride * self.min_size / 800 for stride in (*self.strides, 64)]
        return tuple((size,) for size in self.anchor_sizes or defaults)

    @property
    def backbone_name(self) -> str:
        return f"{self.architecture}_fpn" if self.pooling == "pyramid" else self.architecture

    def drop_inference_settings(self) -> Self:
        """Return the preset with only what affects training and the cached test regions."""
        return replace(self, scoring="calibrated", box_nms_thresh=None)

    def scale_to_processes(self, process_count: int) -> Self:
        """Round `batch` up to a multiple of `process_count`, and scale SGD's `lr` with it."""
        batch = math.ceil(self.batch / process_count) * process_count
        lr_factor = batch / self.batch if self.optimizer == "sgd" else 1
        return replace(self, batch=batch, lr=self.lr * lr_factor)

    def count_steps_per_epoch(self, image_count: int) -> int:
        return math.ceil(image_count / self.batch)

    def count_steps(self, image_count: int) -> int:
        return math.ceil(self.epochs * self.count_steps_per_epoch(image_count))


@dataclass(frozen=True)
class EndToEndConfig:
    """The `end_to_end` section. Only `preset` affects the result."""

    preset: str = "small"
    images_at_once: PositiveInt = 4  # per process; a larger batch accumulates gradients
    workers: Annotated[int, NON_NEGATIVE] = 4  # `DataLoader` workers, when training on a GPU
    checkpoint_seconds: Annotated[float, NON_NEGATIVE] = 120.0
