"""Every path that the pipeline reads or writes, relative to the project. dvc.yaml repeats them."""

from dataclasses import dataclass
from pathlib import Path

from zsd.utils.workspace import get_workspace_root

ARTIFACTS_DIRECTORY = Path("artifacts")
METRICS_DIRECTORY = Path("metrics")
RECORDS_DIRECTORY = METRICS_DIRECTORY / "runs"
_UNFINISHED_DIRECTORY = ARTIFACTS_DIRECTORY / ".unfinished"
REPRODUCTION_PROGRESS_PATH = _UNFINISHED_DIRECTORY / "reproduce.json"

RESERVED_BACKBONE_NAMES = (
    *("config", "generate", "download", "inputs", "split"),
    *("cached", "end_to_end", "external"),
)
"""A backbone's directory is a sibling of these."""


@dataclass(frozen=True)
class RecordPaths:
    """The committed result records of one dataset."""

    directory: Path

    @property
    def dataset_state(self) -> Path:
        return self.directory / "inputs.json"

    def get_cached_record(self, backbone: str) -> Path:
        return self.directory / f"{backbone}.json"

    def get_end_to_end_record(self, regime: str, preset: str, method: str) -> Path:
        return self.directory / regime / preset / method / "record.json"

    def get_external_record(self, name: str) -> Path:
        return self.directory / "external" / name / "record.json"

    def list_cached_records(self) -> list[Path]:
        paths = sorted(self.directory.glob("*.json"))
        return [path for path in paths if path.stem not in RESERVED_BACKBONE_NAMES]

    def list_single_row_records(self) -> list[Path]:
        """Return the end-to-end and the external records."""
        return sorted(self.directory.rglob("*/record.json"))


@dataclass(frozen=True)
class DetectorPaths:
    """A trained Faster R-CNN. `directory` also holds a region cache for each cached subset."""

    directory: Path

    @property
    def network(self) -> Path:
        return self.directory / "network.safetensors"

    @property
    def predictor(self) -> Path:
        return self.directory / "predictor.safetensors"

    @property
    def losses(self) -> Path:
        return self.directory / "losses.safetensors"

    @property
    def record(self) -> Path:
        return self.directory / "detector.json"


@dataclass(frozen=True)
class ArtifactPaths:
    """The paths for one value of each of these top-level params."""

    dataset: str
    backbone: str
    regime: str
    preset: str
    method: str

    # The dataset's artifacts.

    @property
    def dataset_directory(self) -> Path:
        return ARTIFACTS_DIRECTORY / self.dataset

    def get_resolved_params(self, name: str) -> Path:
        return self.dataset_directory / "config" / f"{name}.json"

    @property
    def generated_data(self) -> Path:
        return self.dataset_directory / "generate"

    @property
    def manifest(self) -> Path:
        return self.dataset_directory / "download" / "manifest.json"

    def get_input_hashes(self, name: str) -> Path:
        return self.dataset_directory / "inputs" / f"{name}.json"

    @property
    def split(self) -> Path:
        return self.dataset_directory / "split"

    @property
    def split_audit(self) -> Path:
        return self.split / "audit.json"

    @property
    def unlabeled_images(self) -> Path:
        return self.split / "unlabeled.safetensors"

    @property
    def split_hashes(self) -> Path:
        return self.split / "hashes.json"

    @property
    def class_embeddings(self) -> Path:
        return self.dataset_directory / "vectors.safetensors"

    @property
    def html_report(self) -> Path:
        return self.dataset_directory / "report.html"

    # The cached regime's artifacts.

    @property
    def backbone_directory(self) -> Path:
        return self.dataset_directory / self.backbone

    @property
    def proposals(self) -> Path:
        return self.backbone_directory / "propose"

    @property
    def proposal_network(self) -> Path:
        return self.proposals / "network.safetensors"

    @property
    def feature_map_index(self) -> Path:
        return self.proposals / "maps.json"

    @property
    def features(self) -> Path:
        """Holds a region cache for each subset, and the extractor that made them."""
        return self.backbone_directory / "features"

    @property
    def unlabeled_features(self) -> Path:
        return self.features / "unlabeled"

    @property
    def extractor_network(self) -> Path:
        return self.features / "network.safetensors"

    @property
    def extractor_record(self) -> Path:
        return self.features / "extractor.json"

    @property
    def test_proposals(self) -> Path:
        return self.features / "test" / "boxes.npy"

    @property
    def folds(self) -> Path:
        return self.backbone_directory / "folds"

    def get_fold(self, index: int) -> Path:
        return self.folds / f"fold{index}"

    def list_folds(self) -> list[Path]:
        fold_count = len(list(self.folds.glob("fold*")))
        return [self.get_fold(index) for index in range(fold_count)]

    @property
    def proposal_ablation(self) -> Path:
        return self.folds / "ablation.json"

    def get_model(self, method: str, row_name: str) -> Path:
        """Return the model directory of `row_name`, which is `method` or one of its variants."""
        directory = self.backbone_directory / "train" / method
        return directory if row_name == method else directory / "variants" / row_name

    def get_model_selection(self, method: str, row_name: str) -> Path:
        return self.get_model(method, row_name) / "selection.json"

    def get_predictions(self, method: str, row_name: str) -> Path:
        return self.backbone_directory / "detections" / method / row_name

    def get_evaluation(self, method: str, row_name: str) -> Path:
        return self.backbone_directory / "evaluate" / method / row_name

    @property
    def reference_evaluation(self) -> Path:
        return self.backbone_directory / "reference"

    @property
    def detection_grid(self) -> Path:
        return self.backbone_directory / "detections.jpg"

    # The end-to-end regime's artifacts.

    @property
    def end_to_end_directory(self) -> Path:
        return self.dataset_directory / self.regime / self.preset / self.method

    @property
    def end_to_end_detector(self) -> DetectorPaths:
        return DetectorPaths(self.end_to_end_directory / "detector")

    @property
    def end_to_end_model(self) -> Path:
        return self.end_to_end_directory / "train"

    @property
    def end_to_end_predictions(self) -> Path:
        return self.end_to_end_directory / "detections"

    # Resumable work, which DVC does not track.

    @property
    def work_directory(self) -> Path:
        return _UNFINISHED_DIRECTORY / self.dataset / self.backbone

    @property
    def end_to_end_work_directory(self) -> Path:
        return self.work_directory.with_name("end_to_end") / self.preset / self.method

    @property
    def file_hash_cache(self) -> Path:
        """In the original workspace, so that a queued experiment does not decode every image."""
        return get_workspace_root() / self.work_directory.with_name("hashes.json")

    @property
    def feature_map_cache(self) -> Path:
        """Shared by every dataset, backbone and queued experiment of the workspace."""
        return get_workspace_root() / ARTIFACTS_DIRECTORY / ".feature_maps"

    # Committed outputs.

    @property
    def records(self) -> RecordPaths:
        return RecordPaths(RECORDS_DIRECTORY / self.dataset)

    @property
    def end_to_end_record(self) -> Path:
        return self.records.get_end_to_end_record(self.regime, self.preset, self.method)

    @property
    def dataset_metrics(self) -> Path:
        return METRICS_DIRECTORY / self.dataset

    @property
    def backbone_metrics(self) -> Path:
        return self.dataset_metrics / self.backbone
