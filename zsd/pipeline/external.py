"""The `external@NAME` stage: evaluate another codebase's results, if they are for this dataset."""

from dataclasses import asdict, replace
from pathlib import Path

from zsd.config.project import ProjectConfig
from zsd.config.stage_runner import create_empty_outputs
from zsd.data.manifest import Manifest
from zsd.data.results import add_results_classes, list_results_files, read_detections
from zsd.data.sources import read_sources
from zsd.evaluation.external import evaluate_external
from zsd.evaluation.protocol import EvaluationProtocol
from zsd.evaluation.records import RunRecord
from zsd.evaluation.row_inputs import attach_input_hashes, hash_external_inputs
from zsd.pipeline.provenance import build_provenance, load_dataset_state
from zsd.structures.annotations import Annotations, concatenate_annotations
from zsd.structures.split import Split
from zsd.utils.errors import InputError
from zsd.utils.hashing import hash_files
from zsd.utils.workspace import resolve_user_path


def evaluate_external_results(config: ProjectConfig, name: str) -> None:
    paths = config.paths
    external = config.external[name]
    record_path = paths.records.get_external_record(name)
    if external.dataset != config.dataset:
        create_empty_outputs(record_path.parent)
        return

    # Unlike the split's test set, this has the unused classes, which the results may name.
    manifest = Manifest.load(paths.manifest)
    parts = [
        read_sources([source], config.data_directory, manifest)
        for source in config.dataset_config.test
    ]
    results_path = resolve_user_path(external.detections)
    test = add_results_classes(merge_test_sources(parts, results_path), results_path)
    detections = read_detections(results_path, test, external.category_offset)
    protocol = EvaluationProtocol(Split.load(paths.split))
    max_per_image = config.evaluate.per_image
    evaluation = evaluate_external(
        name, detections, test, protocol, max_per_image, str(results_path)
    )

    input_hashes = hash_external_inputs(config, load_dataset_state(paths), name)
    row = attach_input_hashes(evaluation.row, input_hashes)
    provenance = build_provenance(config, "external", asdict(external))
    provenance["detections_sha256"] = hash_files(list_results_files(results_path))
    RunRecord.create_external(config.dataset, {name: row}, {name: provenance}).save(record_path)


def merge_test_sources(parts: list[Annotations], results_path: Path) -> Annotations:
    """Concatenate `parts`. For COCO results at `results_path`, their category ids must agree."""
    test = concatenate_annotations(parts)
    if results_path.is_dir():  # VOC results name their classes
        return test
    ids_by_name: dict[str, str] = {}
    names_by_id: dict[str, str] = {}
    for part in parts:
        for name, class_id in zip(part.classes, part.class_ids, strict=True):
            first_id = ids_by_name.setdefault(name, class_id)
            first_name = names_by_id.setdefault(class_id, name)
            if first_id != class_id or first_name != name:
                raise InputError(
                    f"{results_path}: cannot be scored, since parts of the test set disagree on "
                    f"category ids: {name!r} is {class_id} in one, and {first_name!r} is "
                    f"{first_id} in another"
                )
    return replace(test, class_ids=[ids_by_name[name] for name in test.classes])
