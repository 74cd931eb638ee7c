"""Result records: the committed files from which every table, plot and page is rendered.

`field(name=...)` gives the stored key where it differs from the attribute.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
from msgspec import field

from zsd.config.methods import ScoreCompetition
from zsd.utils.errors import InputError
from zsd.utils.files import read_record, write_record

IntervalMethod = Literal["percentile", "widened_symmetric"]
"""`load_records` converts "percentile", the method of zsd 0.3 and earlier, to the other."""


class StoredRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """A struct that is stored as a JSON file with a format version."""

    def save(self, path: Path) -> None:
        write_record(path, msgspec.to_builtins(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.parse(read_record(path), path)

    @classmethod
    def parse(cls, values: dict[str, Any], path: Path) -> Self:
        try:
            return msgspec.convert(values, cls)
        except msgspec.ValidationError as error:
            raise InputError(f"{path}: not a valid record: {error}") from None


class ProposalRecall(StoredRecord, frozen=True):
    """The percentage of test objects that a proposal covers at IoU 0.5; None without objects."""

    per_image: int = 0
    seen_recall50: float | None = None
    unseen_recall50: float | None = None
    per_class: dict[str, float | None] = {}


class LossPoint(StoredRecord, frozen=True):
    step: int
    loss: float  # the mean total loss since the previous point


class ResultRow(StoredRecord, frozen=True, kw_only=True):
    """One row of a leaderboard. Metrics are in percent, averaged over seeds."""

    method: str
    vectors: str  # the embedding types that were used, joined by "+"
    uses_unseen_vectors: bool
    seed_count: int = field(name="seeds")
    settings: dict[str, Any]  # only those that affected the result
    metrics: dict[str, float] = field(name="figures")
    metric_std: dict[str, float] = field(name="spread")  # over seeds; empty for one seed
    metric_intervals: dict[str, list[float]] = field(name="interval")  # 95%, by the bootstrap
    zsd_ap50: dict[str, float]  # by unseen class
    interval_method: IntervalMethod = "percentile"
    # zsd 0.3 and earlier stored none of the next four.
    score_competition: ScoreCompetition | None = None  # unknown for another codebase
    test_unseen_ap50: dict[str, float] = {}  # by unseen class, on images without a seen object
    object_counts: dict[str, int] = {}  # the scored ground-truth boxes, by metric prefix
    bootstrap_samples: dict[str, bytes] = {}  # by metric, from `encode_samples`; base64 in JSON
    uses_unlabeled_images: bool = False
    # End-to-end rows only: each has its own proposals and training run.
    proposal_recall: ProposalRecall | None = field(name="proposals", default=None)
    loss_curve: list[LossPoint] = field(name="losses", default_factory=list)
    # A hash of each input that decided the row, and one of them all. See `row_inputs.py`.
    input_hashes: dict[str, str] = field(name="inputs", default_factory=dict)
    inputs_sha256: str = ""


class Finding(StoredRecord, frozen=True):
    """The paired difference between two rows that tests a paper's claim, with its 95% interval."""

    claim: str
    difference: float
    low: float
    high: float
    interval_method: IntervalMethod = "percentile"


class FoldCounts(StoredRecord, frozen=True):
    """The number of folds on which settings were selected, and the `folds.count` param."""

    built: int
    requested: int


class TradeOffPoint(StoredRecord, frozen=True):
    method: str
    seen_weight: str
    seen_map50: float
    unseen_map50: float


class RunAnalysis(StoredRecord, frozen=True):
    """Measurements for the plots and for the table of evaluator conventions."""

    method: str = ""  # the method that `conventions` describes
    conventions: dict[str, dict[str, float]] = {}  # convention: metrics
    trade_off: list[TradeOffPoint] = []
    common_neighbors: dict[str, list[float]] = field(name="common_neighbours", default_factory=dict)


class RunRecord(StoredRecord, frozen=True, kw_only=True):
    """The rows of one dataset that can be ranked together."""

    dataset: str
    backbone: str  # end to end, the preset; empty for external results
    architecture: str
    track: str  # or "external"
    regime: str  # "cached", "end_to_end" or "external"
    published_as: str  # the dataset whose published metrics are shown beside these
    proposal_recall: ProposalRecall = field(name="proposals", default_factory=ProposalRecall)
    methods: dict[str, ResultRow]
    variants: dict[str, ResultRow] = {}
    references: dict[str, ResultRow] = {}  # detectors that were trained on unseen boxes
    fold_counts: FoldCounts | None = None  # cached regime only
    findings: list[Finding] = []
    analysis: RunAnalysis = field(default_factory=RunAnalysis)
    provenance: dict[str, Any]

    @classmethod
    def create_external(
        cls, dataset: str, methods: dict[str, ResultRow], provenance: dict[str, Any]
    ) -> Self:
        return cls(
            dataset=dataset,
            backbone="",
            architecture="",
            track="external",
            regime="external",
            published_as=dataset,
            methods=methods,
            provenance=provenance,
        )

    @property
    def rows(self) -> dict[str, ResultRow]:
        """The methods and the variants."""
        return self.methods | self.variants

    @property
    def name(self) -> str:
        if self.regime == "end_to_end":
            return f"{self.backbone} ({self.regime})"
        return self.backbone or self.regime

    @property
    def run_id(self) -> str:
        """The name on the command line: BACKBONE, end_to_end/PRESET or external."""
        if self.regime == "end_to_end":
            return f"{self.regime}/{self.backbone}"
        return self.name

    @property
    def title(self) -> str:
        return f"{self.dataset}, {self.name}"


@dataclass(frozen=True)
class StaleRows:
    """Rows of one run that are excluded because they do not match the current params."""

    run_title: str
    row_names: list[str]
    reason: str  # such as "changed: evaluate, vectors"
    refresh_command: str  # empty if params.yaml no longer defines the rows


@dataclass(frozen=True)
class CurrentResults:
    """The only input of the tables: `runs` holds no stale row, and no run without rows."""

    runs: list[RunRecord]
    stale_rows: list[StaleRows]


class DatasetState(StoredRecord, frozen=True):
    """Content hashes of the files outside params.yaml, as of the last run on one dataset."""

    split_sha256: str
    images_sha256: str
    file_hashes: dict[str, str]  # by the name in params.yaml of a vector source, weights or results
