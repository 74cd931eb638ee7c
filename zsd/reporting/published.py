"""The papers' published metrics and claims, as published.yaml lists them."""

from functools import cache
from importlib.resources import files
from typing import Literal

import msgspec

from zsd.evaluation.comparisons import Claim


class Paper(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    citation: str
    architecture: str  # of its detectors' backbone
    presets: list[str]  # the end-to-end presets that follow its training schedule


class PublishedTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One table of a paper, on one dataset. It has either `columns` or `classes`."""

    name: str  # for `zsd table`
    title: str
    paper: str  # a key of `PublishedResults.papers`
    dataset: str
    preset: str  # the end-to-end preset that reproduces it
    rows: dict[str, list[int | float | None]]  # by our row's name; None where the paper gives none
    columns: dict[str, str] = {}  # column heading: our metric
    classes: list[str] = []  # a column for the AP50 of each
    class_metric: Literal["zsd_ap50", "test_unseen_ap50"] = "zsd_ap50"  # a field of `ResultRow`
    vectors: dict[str, str] = {}  # row name: the paper's embedding types, joined by "+"
    different_evaluator: list[str] = []  # rows whose published evaluator differs from ours
    note: str = ""

    @property
    def column_headings(self) -> list[str]:
        return self.classes or list(self.columns)


class PublishedResults(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    papers: dict[str, Paper]
    departures: dict[str, list[str]]  # by method: the aspects that differ under any params
    tables: list[PublishedTable]
    claims: list[Claim]


@cache
def load_published_results() -> PublishedResults:
    content = files("zsd.reporting").joinpath("published.yaml").read_bytes()
    return msgspec.yaml.decode(content, type=PublishedResults)


def load_claims() -> list[Claim]:
    return load_published_results().claims
