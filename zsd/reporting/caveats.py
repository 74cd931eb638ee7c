"""Notes on the rows of a table: too few boxes, missing folds, and what GZSD means for them."""

from collections.abc import Iterable, Mapping

from zsd.data.folds import describe_missing_folds
from zsd.evaluation.records import ResultRow, RunRecord

MIN_OBJECT_COUNT = 30
"""A metric that rests on fewer ground-truth boxes is named as unreliable."""

_HEADLINE_LABELS = {
    "zsd": "ZSD",
    "zsd_mixed": "ZSD on mixed images",
    "gzsd_seen": "GZSD seen",
    "gzsd_unseen": "GZSD unseen",
    "gzsd_hm": "GZSD HM",
}


def list_caveats(run: RunRecord, rows: Mapping[str, ResultRow]) -> list[str]:
    """Return the plain-text paragraphs that apply to `rows`, which are some of those of `run`."""
    caveats = [describe_small_samples(rows.values())]
    if run.fold_counts is not None:
        caveats.append(describe_missing_folds(run.fold_counts.built, run.fold_counts.requested))
    if run.regime != "external":  # how other codebases compute their scores is unknown
        caveats.append(_describe_gzsd_competition(rows))
    return [caveat for caveat in caveats if caveat]


def describe_small_samples(rows: Iterable[ResultRow], headline_only: bool = False) -> str:
    """Name the metrics of `rows` that have under `MIN_OBJECT_COUNT` boxes; empty if none has.

    Other than the headline metrics, none is named with `headline_only`, or if it has no box at all.
    """
    object_counts = {prefix: count for row in rows for prefix, count in row.object_counts.items()}
    descriptions = [
        f"{_HEADLINE_LABELS.get(prefix, prefix)} ({count})"
        for prefix, count in object_counts.items()
        if count < MIN_OBJECT_COUNT
        and (prefix in _HEADLINE_LABELS or (count > 0 and not headline_only))
    ]
    if not descriptions:
        return ""
    return (
        f"Too few ground-truth boxes: {', '.join(descriptions)}. With fewer than "
        f"{MIN_OBJECT_COUNT}, neither a metric nor its interval is reliable."
    )


def _describe_gzsd_competition(rows: Mapping[str, ResultRow]) -> str:
    """Name those of `rows` whose seen and unseen classes do not compete in one softmax."""
    independent_names = []
    transferred_names = []
    for name, row in rows.items():
        if "gzsd_hm_map50" not in row.metrics:
            continue
        has_no_softmax = not row.settings.get("seen_temperature", 1)
        if row.score_competition == "independent" or has_no_softmax:
            independent_names.append(name)
        elif row.score_competition == "transferred":
            transferred_names.append(name)

    sentences = []
    if independent_names:
        sentences.append(
            f"In GZSD, the seen and the unseen scores of {', '.join(independent_names)} share no "
            "softmax: a region can score high for a class of each group, and the groups compete "
            "only for an image's limited number of detections."
        )
    if transferred_names:
        sentences.append(
            f"The seen scores of {', '.join(transferred_names)} ignore the unseen classes in "
            "GZSD, but their unseen scores come from a softmax over all classes."
        )
    names = [*independent_names, *transferred_names]
    if any(rows[name].settings.get("seen_weight", 1) != 1 for name in names):
        sentences.append("A seen_weight other than 1 then moves score between the two groups.")
    return " ".join(sentences)
