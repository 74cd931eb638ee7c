"""The plots of one run as PNG files, and the CSV files behind `dvc plots`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import msgspec
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zsd.evaluation.embedding_analysis import NEIGHBOR_COUNT, EmbeddingProjections
from zsd.evaluation.records import RunRecord, TradeOffPoint
from zsd.evaluation.row_evaluation import RowEvaluation
from zsd.reporting.leaderboard import rank_rows
from zsd.reporting.tables import write_csv
from zsd.utils.files import Array, write_atomically

# The ten dark colors of tab20, then its ten light ones.
_COLORS = [matplotlib.colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]
_BAR_GROUP_WIDTH = 0.8


def write_plots(
    directory: Path,
    run: RunRecord,
    evaluations: Mapping[str, RowEvaluation],
    projections: EmbeddingProjections,
) -> None:
    """Write every plot of `run` to `directory`. `evaluations` must have each of its methods."""
    with matplotlib.rc_context({"text.parse_math": False}):  # a class name may contain "$"
        _plot_precision_recall(directory, run, evaluations)
        _plot_trade_off(directory, run)
        _plot_hubness(directory, run)
        _plot_common_neighbors(directory, run)
        _plot_projections(directory, run, projections)


def _plot_precision_recall(
    directory: Path, run: RunRecord, evaluations: Mapping[str, RowEvaluation]
) -> None:
    csv_rows = []
    title = f"ZSD at IoU 0.5: {run.title}"
    with _create_figure(directory / "precision_recall.png", title) as (axes,):
        for index, (name, _) in enumerate(rank_rows(run.methods)):
            precisions = evaluations[name].zsd_precision
            recalls = np.linspace(0, 100, len(precisions)).tolist()
            axes.plot(recalls, precisions, label=name, color=_get_color(index))
            csv_rows += [
                {"method": name, "recall": recall, "precision": precision}
                for recall, precision in zip(recalls, precisions, strict=True)
            ]
        axes.set_xlabel("recall (%)")
        axes.set_ylabel("precision (%), mean over unseen classes")
        _add_legend(axes)
    write_csv(directory / "precision_recall.csv", csv_rows, ["method", "recall", "precision"])


def _plot_trade_off(directory: Path, run: RunRecord) -> None:
    title = f"GZSD, seen against unseen: {run.title}"
    with _create_figure(directory / "trade_off.png", title) as (axes,):
        for index, (name, row) in enumerate(rank_rows(run.methods)):
            color = _get_color(index)
            tuned_seen_map50 = row.metrics.get("gzsd_seen_map50", np.nan)
            tuned_unseen_map50 = row.metrics.get("gzsd_unseen_map50", np.nan)
            axes.plot(tuned_seen_map50, tuned_unseen_map50, "o", label=name, color=color)
            sweep = [point for point in run.analysis.trade_off if point.method == name]
            seen_map50 = [point.seen_map50 for point in sweep]
            unseen_map50 = [point.unseen_map50 for point in sweep]
            axes.plot(seen_map50, unseen_map50, ".-", color=color, linewidth=1)
        axes.set_xlabel("seen mAP50 (dots: as tuned; lines: seen_weight swept)")
        axes.set_ylabel("unseen mAP50")
        _add_legend(axes)
    csv_rows = msgspec.to_builtins(run.analysis.trade_off)
    write_csv(directory / "trade_off.csv", csv_rows, TradeOffPoint.__struct_fields__)


def _plot_hubness(directory: Path, run: RunRecord) -> None:
    rows = {name: row for name, row in run.rows.items() if "hubness" in row.metrics}
    names = sorted(rows, key=lambda name: -rows[name].metrics["hubness"])
    with _create_figure(directory / "hubness.png", f"Hubness: {run.title}") as (axes,):
        for index, name in enumerate(names):
            low, high = rows[name].metric_intervals["hubness"]
            axes.barh(index, rows[name].metrics["hubness"], color=_get_color(0))
            axes.hlines(index, low, high, color="black")
        axes.set_yticks(range(len(names)), names, fontsize=8)
        axes.set_xlabel("predictions in excess of a class's objects (% of unseen objects)")


def _plot_common_neighbors(directory: Path, run: RunRecord) -> None:
    histograms = run.analysis.common_neighbors
    with _create_figure(directory / "neighbours.png", f"Common neighbors: {run.title}") as (axes,):
        for index, (embedding_type, percentages) in enumerate(histograms.items()):
            bar_width = _BAR_GROUP_WIDTH / len(histograms)
            offset = (index + 0.5) * bar_width - _BAR_GROUP_WIDTH / 2
            positions = np.arange(len(percentages)) + offset
            axes.bar(positions, percentages, bar_width, label=embedding_type)
        axes.set_xlabel(
            f"top-{NEIGHBOR_COUNT} neighbors shared by the semantic and the visual space"
        )
        axes.set_ylabel("classes (%)")
        _add_legend(axes)


def _plot_projections(directory: Path, run: RunRecord, projections: EmbeddingProjections) -> None:
    title = f"t-SNE of classes and unseen objects: {run.title}"
    panels = projections.panels
    with _create_figure(directory / "tsne.png", title, len(panels)) as all_axes:
        for axes, (panel_title, (points, labels)) in zip(all_axes, panels.items(), strict=True):
            _draw_projection(axes, projections, points, labels)
            axes.set(title=panel_title, xticks=[], yticks=[])


def _draw_projection(
    axes: Axes, projections: EmbeddingProjections, points: Array, labels: Array
) -> None:
    """Draw seen classes in gray, unseen classes as stars, and objects in their class's color."""
    seen_class_count = projections.seen_class_count
    class_points, object_points = np.split(points, [len(projections.classes)])
    seen_points, unseen_points = np.split(class_points, [seen_class_count])
    object_colors = [_get_color(label - seen_class_count) for label in labels]
    unseen_colors = [_get_color(index) for index in range(len(unseen_points))]
    object_x, object_y = object_points.T
    seen_x, seen_y = seen_points.T
    unseen_x, unseen_y = unseen_points.T
    axes.scatter(object_x, object_y, s=8, color=object_colors or None, alpha=0.6)
    axes.scatter(seen_x, seen_y, s=12, color="gray")
    axes.scatter(unseen_x, unseen_y, s=150, color=unseen_colors, marker="*", edgecolors="black")
    for label, point in enumerate(class_points):
        font_size = 6 if label < seen_class_count else 9
        axes.annotate(projections.classes[label], point, fontsize=font_size)


@contextmanager
def _create_figure(path: Path, title: str, panel_count: int = 1) -> Iterator[list[Axes]]:
    """Yield a row of `panel_count` axes, then save their figure to `path`."""
    figure = Figure(figsize=(3 + 4.5 * panel_count, 4.8), dpi=90, layout="constrained")
    figure.suptitle(title)
    yield list(figure.subplots(1, panel_count, squeeze=False)[0])
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format="png", metadata={"Software": None})


def _add_legend(axes: Axes) -> None:
    handles, _ = axes.get_legend_handles_labels()
    if handles:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False)


def _get_color(index: int) -> tuple[float, float, float, float]:
    return _COLORS[index % len(_COLORS)]
