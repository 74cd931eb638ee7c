"""The `tables` and `means` sections of params.yaml."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class TableConfig:
    """An entry under `tables`: a leaderboard section that `zsd reproduce` makes."""

    dataset: str
    backbone: str
    # With both of these, the end-to-end row of each of `methods`, in addition to the cached rows.
    preset: str | None = None
    methods: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if bool(self.preset) != bool(self.methods):
            raise ValueError("an end-to-end table needs both `preset` and `methods`")


@dataclass(frozen=True)
class MeanConfig:
    """An entry under `means`: rows are ranked by their mean over `datasets`."""

    datasets: list[str]
