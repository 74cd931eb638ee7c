"""The `collect` stage: write the backbone's result record, its detailed tables and its plots."""

from dataclasses import replace
from typing import Any

import msgspec

from zsd.config.methods import resolve_requested_vectors
from zsd.config.project import ProjectConfig
from zsd.evaluation.comparisons import evaluate_claims
from zsd.evaluation.model_selection_record import ModelSelection
from zsd.evaluation.proposal_recall import compute_proposal_recall
from zsd.evaluation.records import FoldCounts, ResultRow, RunAnalysis, RunRecord
from zsd.evaluation.row_evaluation import RowEvaluation
from zsd.evaluation.row_inputs import attach_input_hashes, hash_cached_inputs, hash_reference_inputs
from zsd.models.model_directory import get_predictor_path
from zsd.pipeline.analysis import PlottedMethods
from zsd.pipeline.provenance import build_provenance, load_dataset_state
from zsd.reporting.plots import write_plots
from zsd.reporting.published import load_claims
from zsd.reporting.run_details import write_run_details
from zsd.structures.split import Split
from zsd.utils.array_store import open_array
from zsd.utils.files import read_record
from zsd.utils.hashing import hash_file, hash_files


def collect_results(config: ProjectConfig) -> None:
    config = replace(config, regime="cached")
    paths = config.paths
    evaluations = {
        row_name: RowEvaluation.load(paths.get_evaluation(method, row_name))
        for row_name, method in config.methods_by_row.items()
    }
    plotted_methods = PlottedMethods.load(config)
    record = _build_record(config, evaluations, plotted_methods.analyze())
    record.save(paths.records.get_cached_record(config.backbone))
    load_dataset_state(paths).save(paths.records.dataset_state)

    method_evaluations = {name: evaluations[name] for name in config.methods}
    selections = {
        name: ModelSelection.load(paths.get_model_selection(name, name)) for name in config.methods
    }
    ablation = read_record(paths.proposal_ablation)["rows"]
    write_run_details(paths.backbone_metrics, method_evaluations, selections, ablation)
    projections = plotted_methods.project_embedding_spaces()
    write_plots(paths.backbone_metrics / "plots", record, method_evaluations, projections)
    plotted_methods.draw_detections(paths.detection_grid, config.data_directory)


def _build_record(
    config: ProjectConfig, evaluations: dict[str, RowEvaluation], analysis: RunAnalysis
) -> RunRecord:
    paths = config.paths
    state = load_dataset_state(paths)
    rows = {
        name: attach_input_hashes(
            evaluations[name].row, hash_cached_inputs(config, state, method, name)
        )
        for name, method in config.methods_by_row.items()
    }
    references: dict[str, ResultRow] = {}
    if config.has_reference_row:
        row = RowEvaluation.load(paths.reference_evaluation).row
        references[row.method] = attach_input_hashes(row, hash_reference_inputs(config, state))
    proposals = open_array(paths.test_proposals)
    return RunRecord(
        dataset=config.dataset,
        backbone=config.backbone,
        architecture=config.backbone_config.architecture,
        track=config.backbone_config.track,
        regime="cached",
        published_as=config.published_dataset,
        proposal_recall=compute_proposal_recall(Split.load(paths.split), proposals),
        methods={name: rows[name] for name in config.methods},
        variants={name: rows[name] for name in config.variants if name in rows},
        references=references,
        fold_counts=FoldCounts(len(paths.list_folds()), config.fold_config.count),
        findings=evaluate_claims(load_claims(), rows),
        analysis=analysis,
        provenance=_build_provenance(config),
    )


def _build_provenance(config: ProjectConfig) -> dict[str, Any]:
    paths = config.paths
    plans = {method: config.build_method_plan(method) for method in config.methods}
    sources = config.vector_sources
    params = {
        "dataset": config.dataset_config,
        "backbone": config.backbone_config,
        "seed": config.seed,
        "vectors": sources,
        "propose": config.propose,
        "features": config.features,
        "folds": config.fold_config,
        "tune": config.tune,
        "train": config.train,
        "evaluate": config.evaluate,
        "methods": {
            method: resolve_requested_vectors(plan.entry, sources) for method, plan in plans.items()
        },
        "variants": {
            name: {"method": method, **resolve_requested_vectors(overrides, sources)}
            for method, plan in plans.items()
            for name, overrides in plan.variants.items()
        },
    }
    model_hashes = {}
    for row_name, method in config.methods_by_row.items():
        directory = paths.get_model(method, row_name)
        seed_indices = range(len(plans[method].seeds))
        model_hashes[row_name] = hash_files(get_predictor_path(directory, i) for i in seed_indices)
    return {
        **build_provenance(config, "cached", msgspec.to_builtins(params)),
        "vectors_sha256": hash_file(paths.class_embeddings),
        **read_record(paths.extractor_record)["provenance"],
        "models_sha256": model_hashes,
    }
