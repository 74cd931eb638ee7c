"""All of params.yaml as one typed object."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from zsd.config.dataset import ArchiveConfig, DatasetConfig, ExternalConfig, UnlabeledConfig
from zsd.config.end_to_end import (
    PAPER_CALIBRATION,
    PAPER_SCORED_METHODS,
    EndToEndConfig,
    PresetConfig,
)
from zsd.config.methods import MethodPlan, Settings, VariantConfig, resolve_method_entry
from zsd.config.paths import ArtifactPaths
from zsd.config.reference import ReferenceConfig
from zsd.config.regions import (
    BackboneConfig,
    CacheConfig,
    FeatureConfig,
    FoldConfig,
    ProposalConfig,
)
from zsd.config.tables import MeanConfig, TableConfig
from zsd.config.training import PostprocessConfig, TrainConfig, TuneConfig
from zsd.utils.workspace import get_data_directory

_SMOKE_PROPOSAL_EPOCHS = 2


@dataclass(frozen=True)
class ProjectConfig:
    """Each field is a top-level key. `replace` selects another dataset, backbone or method."""

    method: str
    dataset: str
    seed: int
    regime: Literal["cached", "end_to_end"]
    backbone: str
    vectors: str
    launcher: str
    methods: dict[str, Settings]
    variants: dict[str, VariantConfig]
    figures: list[str]
    propose: ProposalConfig
    features: FeatureConfig
    folds: FoldConfig
    tune: TuneConfig
    train: TrainConfig
    evaluate: PostprocessConfig
    backbones: dict[str, BackboneConfig]
    end_to_end: EndToEndConfig
    presets: dict[str, PresetConfig]
    reference: ReferenceConfig
    external: dict[str, ExternalConfig]
    datasets: dict[str, DatasetConfig]
    download: dict[str, ArchiveConfig]
    cache: CacheConfig = field(default_factory=CacheConfig)
    unlabeled: UnlabeledConfig = field(default_factory=UnlabeledConfig)
    tables: dict[str, TableConfig] = field(default_factory=dict)
    means: dict[str, MeanConfig] = field(default_factory=dict)

    @property
    def dataset_config(self) -> DatasetConfig:
        return self.datasets[self.dataset]

    @property
    def backbone_config(self) -> BackboneConfig:
        return self.backbones[self.backbone]

    @property
    def preset_config(self) -> PresetConfig:
        return self.presets[self.end_to_end.preset]

    @property
    def proposal_config(self) -> ProposalConfig:
        if self.dataset_config.smoke:
            return self.propose.limit_epochs(_SMOKE_PROPOSAL_EPOCHS)
        return self.propose

    @property
    def fold_config(self) -> FoldConfig:
        return replace(self.folds, count=0) if self.dataset_config.smoke else self.folds

    @property
    def unlabeled_config(self) -> UnlabeledConfig:
        """It selects no image unless a row of the cached regime sets `unlabeled`."""
        plans = map(self.build_method_plan, self.methods)
        entries = [entry for plan in plans for entry in (plan.entry, *plan.variants.values())]
        if any(entry.get("unlabeled") for entry in entries):
            return self.unlabeled
        return UnlabeledConfig(max_images=0)

    @property
    def paths(self) -> ArtifactPaths:
        return ArtifactPaths(
            self.dataset, self.backbone, self.regime, self.end_to_end.preset, self.method
        )

    @property
    def data_directory(self) -> Path:
        """The directory to which the dataset's paths are relative."""
        return self.paths.generated_data if self.dataset_config.generated else get_data_directory()

    @property
    def is_aligned(self) -> bool:
        """Whether the class vectors come from the backbone's own text encoder."""
        return (
            self.regime == "cached"
            and self.backbone_config.architecture == "siglip"
            and self.vectors in ("paper", "siglip")
        )

    @property
    def vector_sources(self) -> dict[str, str]:
        """The source of each embedding type."""
        if self.is_aligned:
            return {"siglip": f"siglip:{self.backbone_config.weights}"}
        sources = self.dataset_config.vectors
        if self.vectors == "paper":
            return sources
        return {self.vectors: sources.get(self.vectors, self.vectors)}

    @property
    def plotted_methods(self) -> list[str]:
        """The `figures` that are in `methods`, or else the first method."""
        return [name for name in self.figures if name in self.methods] or list(self.methods)[:1]

    @property
    def methods_by_row(self) -> dict[str, str]:
        """The method of each row of the cached regime: every method, and every variant."""
        return {
            row_name: method
            for method in self.methods
            for row_name in self.build_method_plan(method).row_names
        }

    @property
    def end_to_end_row_names(self) -> list[str]:
        """The methods and their variants, also on a smoke dataset."""
        variants = [name for name, item in self.variants.items() if item.method in self.methods]
        return [*self.methods, *variants]

    @property
    def published_dataset(self) -> str:
        """The dataset whose published metrics are shown beside the selected one's."""
        return self.dataset_config.published_as or self.dataset

    @property
    def has_reference_row(self) -> bool:
        return self.backbone_config.track in self.reference.tracks

    def build_method_plan(self, method: str) -> MethodPlan:
        is_coco = self.dataset_config.protocol != "voc"  # "full" is a variant of "coco"
        is_smoke = self.dataset_config.smoke
        seed_count = 1 if is_smoke else self.train.seeds
        variants = {
            name: variant.overrides
            for name, variant in self.variants.items()
            if variant.method == method and not is_smoke
        }
        return MethodPlan(
            method=method,
            entry=resolve_method_entry(self.methods[method], self.tune, is_coco, self.is_aligned),
            variants=variants,
            seeds=list(range(self.seed, self.seed + seed_count)),
            tune=replace(self.tune, lr=[]),  # `entry` has it, if the method uses it
            train=self.train,
            evaluate=self.evaluate,
        )

    def build_end_to_end_plan(self) -> MethodPlan:
        """Return the plan of the end-to-end row, which `method` names: a method or a variant."""
        variant = self.variants.get(self.method)
        plan = self.build_method_plan(variant.method if variant else self.method)
        entry = plan.build_search_space().default_settings
        preset = self.preset_config
        if preset.scoring == "paper" and plan.method in PAPER_SCORED_METHODS:
            entry |= PAPER_CALIBRATION
        if variant:
            entry |= variant.overrides
        evaluate = replace(plan.evaluate, nms=preset.box_nms_thresh or plan.evaluate.nms)
        return replace(plan, entry=entry, variants={}, evaluate=evaluate)
