"""Projects with only params.yaml and result records, for the commands that read results."""

import json
from dataclasses import replace

import pytest
import yaml

from tests.builders import create_annotations, create_detections, read_default_params, write_file
from zsd.cli import main
from zsd.config.loader import PARAMS_PATH, load_project_config
from zsd.evaluation import row_inputs
from zsd.evaluation.evaluator import Evaluator
from zsd.evaluation.external import evaluate_external
from zsd.evaluation.predictions import Predictions, SeedPredictions
from zsd.evaluation.protocol import EvaluationProtocol
from zsd.evaluation.records import DatasetState, RunRecord
from zsd.structures.split import Split

DATASET = "voc"
STATE = DatasetState("split hash", "images hash", {})
BOX = (10, 10, 40, 40)
IMAGE_COUNT = 120


def create_protocol():
    """Images alternate between an object of the seen class "cat" and of the unseen class "dog"."""
    boxes = [(index, index % 2, *BOX) for index in range(IMAGE_COUNT)]
    test = create_annotations(["cat", "dog"], boxes)
    split = Split(test.select_classes(["cat"]), test, test.select_classes([]), "voc")
    return EvaluationProtocol(split)


def evaluate_detector(method, detected_image_count):
    """Return the row of a detector that is right on the first images, and silent on the others."""
    protocol = create_protocol()

    def detect(class_names, image_indices):
        true_classes = {index: protocol.split.test.classes[index % 2] for index in image_indices}
        return create_detections(
            [
                (index, class_names.index(name), *BOX, 0.9)
                for index, name in true_classes.items()
                if index < detected_image_count and name in class_names
            ]
        )

    seeds = [SeedPredictions(protocol.run_detector(detect))]
    return Evaluator(protocol).evaluate(Predictions(method, "glove", False, {}, seeds)).row


def write_params(**overrides):
    """Write params.yaml to the working directory, and return its config."""
    external = {"theirs": {"dataset": DATASET, "detections": "theirs.json"}}
    params = read_default_params() | {"dataset": DATASET, "external": external} | overrides
    write_file(PARAMS_PATH, yaml.safe_dump(params, sort_keys=False))
    return load_project_config()


def write_cached_record(config, backbone, detected_image_counts, state=STATE):
    """`detected_image_counts` maps each row's name to the argument of `evaluate_detector`."""
    config = replace(config, backbone=backbone)
    groups = {"methods": {}, "variants": {}, "references": {}}
    for name, count in detected_image_counts.items():
        method = config.methods_by_row.get(name, name)
        if name == "owl_vit":
            group = "references"
            hashes = row_inputs.hash_reference_inputs(config, state)
        else:
            group = "methods" if name == method else "variants"
            hashes = row_inputs.hash_cached_inputs(config, state, method, name)
        row = evaluate_detector(method, count)
        groups[group][name] = row_inputs.attach_input_hashes(row, hashes)
    record = _create_record(backbone, config.backbone_config.track, "cached", **groups)
    record.save(config.paths.records.get_cached_record(backbone))


def write_end_to_end_record(config, preset, method, detected_image_count):
    end_to_end = replace(config.end_to_end, preset=preset)
    config = replace(config, regime="end_to_end", method=method, end_to_end=end_to_end)
    row = row_inputs.attach_input_hashes(
        evaluate_detector(method, detected_image_count),
        row_inputs.hash_end_to_end_inputs(config, STATE),
    )
    record = _create_record(preset, "imagenet", "end_to_end", methods={method: row})
    record.save(config.paths.end_to_end_record)


def write_external_record(config):
    """Write the row "theirs", which detects every dog and no seen class."""
    protocol = create_protocol()
    detections = create_detections([(index, 1, *BOX, 0.9) for index in range(1, IMAGE_COUNT, 2)])
    row = evaluate_external("theirs", detections, protocol.split.test, protocol, 100, "").row
    hashes = row_inputs.hash_external_inputs(config, STATE, "theirs")
    methods = {"theirs": row_inputs.attach_input_hashes(row, hashes)}
    record = RunRecord.create_external(DATASET, methods, {})
    record.save(config.paths.records.get_external_record("theirs"))


def write_results_project():
    """Write rows of every type to the working directory, and return its config."""
    config = write_params()
    STATE.save(config.paths.records.dataset_state)
    write_cached_record(config, "dinov2_small", {"ms_zero": 78, "ridge": 54, "ms_zero_max": 30})
    write_cached_record(config, "resnet50", {"ridge": 54, "sb": 30})
    write_cached_record(config, "siglip", {"sb": 54, "owl_vit": IMAGE_COUNT})
    write_end_to_end_record(config, "ms_zero_voc", "devise", 54)
    write_external_record(config)
    return config


def run_for_json(capsys, *arguments):
    main([*arguments, "--json"])
    return json.loads(capsys.readouterr().out)


def run_for_error(capsys, *arguments):
    """Return the standard error of a command that must reject its input."""
    with pytest.raises(SystemExit) as exit_info:
        main(list(arguments))
    assert exit_info.value.code == 2
    return capsys.readouterr().err


def _create_record(backbone, track, regime, **groups):
    return RunRecord(
        dataset=DATASET,
        backbone=backbone,
        architecture=backbone,
        track=track,
        regime=regime,
        published_as=DATASET,
        provenance={},
        **groups,
    )
