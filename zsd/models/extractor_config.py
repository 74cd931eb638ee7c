"""What a stored model needs to rebuild its region extractor, with the keys of stored format 1."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from zsd.config.end_to_end import PresetConfig
from zsd.config.regions import TORCHVISION_RESNETS, BackboneConfig, FeatureConfig
from zsd.utils.schema import parse_config

# Field name: stored key, where they differ.
_STORED_PRESET_KEYS = {
    "min_size": "short_side",
    "max_size": "long_side",
    "optimizer": "optimiser",
    "backbone_lr_factor": "backbone_lr",
    "warmup_steps": "warm_up",
    "lr_milestones": "lr_drops",
    "rpn_post_nms_top_n_train": "proposals",
    "box_batch_size_per_image": "regions",
    "box_positive_fraction": "foreground",
    "rpn_post_nms_top_n_test": "test_regions",
}
# Stored only where they differ from their defaults, which are the values of earlier models.
_OPTIONAL_PRESET_KEYS = (
    *("first_pyramid_stage", "pyramid_channels", "canonical_scale", "roi_size", "anchor_sizes"),
    *("scoring", "box_nms_thresh"),
)


@dataclass(frozen=True)
class FrozenExtractorConfig:
    backbone: BackboneConfig
    backbone_sha256: str
    resolution: float
    features: FeatureConfig

    def to_record(self) -> dict[str, Any]:
        return {
            "backbone": asdict(self.backbone),
            "backbone_sha256": self.backbone_sha256,
            "resolution": self.resolution,
            "features": asdict(self.features),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any], error_context: str) -> Self:
        backbone = _migrate_backbone_record(record["backbone"])
        return cls(
            backbone=parse_config(BackboneConfig, backbone, error_context),
            backbone_sha256=record["backbone_sha256"],
            resolution=record["resolution"],
            features=parse_config(FeatureConfig, record["features"], error_context),
        )


@dataclass(frozen=True)
class HeadRequirements:
    """The parts of a Faster R-CNN that depend on its classification head."""

    cascade_iou_thresholds: list[float]  # the foreground threshold of each RoI stage
    uses_context: bool
    background_vector_dim: int  # of the vector with which the RPN scores anchors; 0 for none
    fuses_context: bool = False  # adds a feature of the whole image to every pooled RoI


@dataclass(frozen=True)
class FasterRCNNConfig:
    preset: PresetConfig
    requirements: HeadRequirements

    def to_record(self) -> dict[str, Any]:
        preset = asdict(self.preset) | {"weights": ""}  # the model stores all of its weights
        for name in _OPTIONAL_PRESET_KEYS:
            if preset[name] == getattr(PresetConfig, name):
                del preset[name]
        needs = {
            "cascade": self.requirements.cascade_iou_thresholds,
            "context": self.requirements.uses_context,
            "background_width": self.requirements.background_vector_dim,
        }
        if self.requirements.fuses_context:
            needs["fused_context"] = True
        return {
            "preset": {_STORED_PRESET_KEYS.get(name, name): item for name, item in preset.items()},
            "needs": needs,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any], error_context: str) -> Self:
        field_names = {key: name for name, key in _STORED_PRESET_KEYS.items()}
        preset = {field_names.get(key, key): item for key, item in record["preset"].items()}
        requirements = HeadRequirements(
            cascade_iou_thresholds=record["needs"]["cascade"],
            uses_context=record["needs"]["context"],
            background_vector_dim=record["needs"]["background_width"],
            fuses_context=record["needs"].get("fused_context", False),
        )
        return cls(parse_config(PresetConfig, preset, error_context), requirements)


def _migrate_backbone_record(record: dict[str, Any]) -> dict[str, Any]:
    """Add the keys that zsd 0.4 and earlier did not store, with the values that they implied."""
    if "keep_aspect_ratio" in record:
        return record
    migrated = record | {"keep_aspect_ratio": False}
    if record["architecture"] in TORCHVISION_RESNETS:  # `layers` had no effect on these
        migrated["layers"] = None
    if record.get("locator"):
        migrated["locator"] = _migrate_backbone_record(record["locator"])
    return migrated
