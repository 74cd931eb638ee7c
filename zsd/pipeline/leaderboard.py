"""The `leaderboard` stage: render the dataset's leaderboard and report, and the papers' tables."""

import logging

from zsd.config.paths import METRICS_DIRECTORY
from zsd.config.project import ProjectConfig
from zsd.evaluation.predictions import Predictions
from zsd.evaluation.protocol import EvaluationProtocol
from zsd.evaluation.records import CurrentResults
from zsd.evaluation.result_store import load_current_results
from zsd.evaluation.row_evaluation import RowEvaluation
from zsd.reporting.findings import write_findings
from zsd.reporting.gallery import build_gallery
from zsd.reporting.html_report import write_html_report
from zsd.reporting.leaderboard import Leaderboard, rank_rows, write_leaderboard, write_loss_curves
from zsd.reporting.means import write_means
from zsd.reporting.paper_tables import write_paper_tables
from zsd.reporting.published import load_claims
from zsd.structures.split import Split
from zsd.utils.errors import InputError
from zsd.utils.files import read_record, write_record

logger = logging.getLogger(__name__)


def publish_leaderboard(config: ProjectConfig) -> None:
    results = write_tables(config)
    _write_report(config, results)
    print(f"The leaderboard is {config.paths.dataset_metrics / 'leaderboard.md'}")
    print(f"The report is {config.paths.html_report}")


def write_tables(config: ProjectConfig) -> CurrentResults:
    """Write every table under `metrics`, and return the selected dataset's results."""
    directory = config.paths.dataset_metrics
    results = load_current_results(config, [config.dataset], load_claims())
    for stale in results.stale_rows:
        names = ", ".join(stale.row_names)
        message = f"{stale.run_title}: excluding {names} ({stale.reason}). {stale.refresh_command}"
        logger.info(message.strip())
    write_leaderboard(directory, Leaderboard(config.dataset, config.dataset_config.note, results))
    write_loss_curves(directory / "losses.csv", results.runs)
    write_record(directory / "provenance.json", {run.name: run.provenance for run in results.runs})
    write_record(directory / "audit.json", read_record(config.paths.split_audit))

    real_datasets = [name for name, dataset in config.datasets.items() if not dataset.smoke]
    all_results = load_current_results(config, real_datasets, load_claims())
    write_paper_tables(METRICS_DIRECTORY / "tables.md", all_results)
    write_findings(METRICS_DIRECTORY / "findings.md", all_results)
    write_means(METRICS_DIRECTORY / "means.md", config.means, all_results.runs)
    return results


def _write_report(config: ProjectConfig, results: CurrentResults) -> None:
    paths = config.paths
    run = next((run for run in results.runs if run.name == config.backbone and run.methods), None)
    if run is None:
        raise InputError(
            f"{paths.records.get_cached_record(config.backbone)}: has no row that matches "
            "params.yaml; run `dvc repro`"
        )
    evaluations = {
        name: RowEvaluation.load(paths.get_evaluation(name, name))
        for name, _ in rank_rows(run.methods)
    }
    best_method = next(iter(evaluations))
    predictions = Predictions.load(paths.get_predictions(best_method, best_method))
    split = Split.load(paths.split)
    image_mask = EvaluationProtocol(split).settings["zsd_mixed"].image_mask
    gallery = build_gallery(
        split.test.select_images(image_mask),
        predictions.seeds[0].detections["unseen"].select_images(image_mask),
        split.unseen,
        config.data_directory,
    )
    leaderboard = Leaderboard(config.dataset, config.dataset_config.note, results)
    write_html_report(paths.html_report, leaderboard, run, evaluations, gallery)
