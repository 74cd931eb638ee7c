"""Parsing, resolving and validating params.yaml."""

import difflib
import shutil

import pytest
from dvc.utils.hydra import apply_overrides

from tests.builders import REPOSITORY_ROOT, read_default_params, write_file
from tests.projects import read_json, write_params
from zsd import InputError
from zsd.config.loader import parse_project_config, read_params
from zsd.config.stage_runner import run_stage
from zsd.evaluation.row_inputs import hash_method_code
from zsd.pipeline.check import check_params, validate_vector_sources


def create_params(overrides):
    """Return the default params with `overrides`, whose keys are dotted paths."""
    params = read_default_params()
    for dotted_key, value in overrides.items():
        *parent_keys, key = dotted_key.split(".")
        section = params
        for parent_key in parent_keys:
            section = section[parent_key]
        section[key] = value
    return params


def create_config(**overrides):
    return parse_project_config(create_params(overrides))


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("method", "mcl", "Did you mean 'mlc'"),
        ("method", "mlc_zsh", "which needs regime=end_to_end"),
        ("presets.mlc_cpu.anchor_sizes", [32], "one size for each of 4 FPN levels"),
        ("dataset", "voc07val", "Did you mean 'voc07_val'"),
        ("vectors", "sentense", "Did you mean 'sentence'"),
        ("methods.mlc.chanels", 3, "Did you mean 'channels'"),
        ("methods.ms_zero.fusion", "avg", "Did you mean 'avg_"),
        ("methods.devise.vectors", "glov", "Did you mean 'glove'"),
        ("backbones.dinov2_small.locator", {"layer": 3}, "Did you mean 'layers'"),
        ("end_to_end.preset", "smal", "Did you mean 'small'"),
        ("external.x", {"dataset": "voc", "detections": "none.json"}, "none.json: no such file"),
        ("propose.lr", -1, "propose: Expected `float` > 0"),
        ("methods.mcl", {}, "Did you mean 'mlc'"),
        ("figures", "ms_zero, mcl", "Did you mean 'mlc'"),
        ("variants.mlc_zsh.method", "mcl", "Did you mean 'mlc'"),
        ("datasets.voc.base", "voc07val", "Did you mean 'voc07_val'"),
        ("datasets.voc07_val.base", "voc", "`base` forms a cycle"),
        ("tune.lr", [0.1, 0.2, 0.3, 0.4], "4 trials, over the budget of 3"),
    ],
)
def test_check_rejects_invalid_param(tmp_path, monkeypatch, capsys, key, value, message):
    write_params(tmp_path, create_params({key: value}))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        run_stage(check_params)
    assert message in capsys.readouterr().err


def test_alignment_is_used_only_with_the_backbone_text_encoder():
    aligned = create_config(backbone="siglip", vectors="paper", regime="cached")
    assert list(aligned.vector_sources) == ["siglip"]
    assert aligned.build_method_plan("zenith").entry["alignment"]
    unaligned = create_config(backbone="siglip", vectors="sentence", regime="cached")
    assert list(unaligned.vector_sources) == ["sentence"]
    assert "alignment" not in unaligned.build_method_plan("zenith").entry


def test_siglip_vectors_are_rejected_in_label_free_track():
    with pytest.raises(InputError, match="cannot enter the label_free track"):
        validate_vector_sources(create_config(backbone="dinov2_small", vectors="siglip"))


@pytest.mark.parametrize("vectors", ["paper", "siglip:some/model"])
def test_siglip_vectors_are_accepted_only_in_cached_regime(vectors):
    validate_vector_sources(create_config(backbone="siglip", vectors=vectors, regime="cached"))
    end_to_end = create_config(backbone="siglip", vectors=vectors, regime="end_to_end")
    with pytest.raises(InputError, match="cannot enter the imagenet track"):
        validate_vector_sources(end_to_end)


def test_entry_inherits_missing_keys_through_base_chain():
    datasets = create_config().datasets
    dataset = datasets["voc07_val_c"]
    assert dataset.unseen == ["boat", "chair", "motorbike", "tvmonitor"]  # its own
    assert dataset.train == datasets["voc07_val_b"].train != datasets["voc07_val"].train
    assert dataset.protocol == "voc"  # from the base of its base


def test_empty_list_overrides_base_value():
    presets = create_config().presets
    assert presets["ms_zero_voc"].lr_milestones == [5]
    assert presets["ms_zero_coco"].lr_milestones == []
    assert presets["ms_zero_coco"].architecture == "resnet101"


@pytest.mark.parametrize("names", ["hot dog,  cat,", ["hot dog", "cat"]])
def test_name_list_is_a_string_or_a_sequence(names):
    config = parse_project_config(create_params({"datasets.shapes.unseen": names}))
    assert config.datasets["shapes"].unseen == ["hot dog", "cat"]


@pytest.mark.parametrize(
    ("entry", "expected_rates"),
    [
        ({}, [0.1, 0.2]),
        ({"temperature": [0.1, 0.3]}, [0.1, 0.2]),  # calibration needs no trial
        ({"lr": 0.5}, [0.5]),
        ({"margin": [0.1, 0.2]}, [None, None]),
    ],
)
def test_tune_lr_applies_only_without_own_lr_or_trials(entry, expected_rates):
    params = create_params({"tune.lr": [0.1, 0.2], "methods.devise": entry})
    trials = parse_project_config(params).build_method_plan("devise").build_search_space().trials
    assert [trial.get("lr") for trial in trials] == expected_rates


def test_exponent_without_decimal_point_is_a_number(tmp_path):
    path = write_file(tmp_path / "params.yaml", "methods: {devise: {lr: [4e-05, 1e3]}}")
    assert read_params(path)["methods"]["devise"]["lr"] == [0.00004, 1000.0]


@pytest.mark.parametrize(
    ("preset", "method", "expected"),
    [
        ("ms_zero_voc", "ms_zero", (0, 0, 0.4)),
        ("mlc_coco", "mlc_zsh", (0, 0, 0.5)),
        ("mlc_coco", "td", (0.1, 2, 0.5)),
        ("small", "mlc", (0.1, 2, 0.4)),
    ],
)
def test_paper_presets_use_paper_scoring_only_end_to_end(preset, method, expected):
    config = create_config(**{"end_to_end.preset": preset}, regime="end_to_end", method=method)
    plan = config.build_end_to_end_plan()
    settings = plan.build_search_space().default_settings
    assert (settings["temperature"], settings["objectness_power"], plan.evaluate.nms) == expected
    cached_space = config.build_method_plan(plan.method).build_search_space()
    assert cached_space.calibration_grid["temperature"] == config.tune.temperature


def test_detector_is_retrained_for_method_code_but_not_for_scoring(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def resolve_detector_params(scoring):
        overrides = {"presets.small.scoring": scoring, "end_to_end.preset": "small"}
        config = create_config(**overrides, regime="end_to_end", method="mlc_zsh")
        check_params(config)
        return read_json(config.paths.get_resolved_params("detector"))

    detector_params = resolve_detector_params("paper")
    assert detector_params == resolve_detector_params("calibrated")
    assert detector_params["method_code"] == hash_method_code("mlc")


def test_variants_and_figures_of_removed_methods_are_skipped():
    config = create_config(method="mlc", dataset="voc07_val", methods={"mlc": {}})
    assert list(config.methods_by_row) == ["mlc", "mlc_zsh", "mlc_zsh_mlh"]
    assert config.plotted_methods == ["mlc"]


@pytest.mark.parametrize("override", ["method=mlc", "evaluate.nms=0.45"])
def test_dvc_override_changes_exactly_one_line(tmp_path, override):
    original_path = REPOSITORY_ROOT / "params.yaml"
    path = shutil.copyfile(original_path, tmp_path / "params.yaml")
    apply_overrides(path, [override])
    diff = difflib.ndiff(original_path.read_text().splitlines(), path.read_text().splitlines())
    assert [line[0] for line in diff if line[0] in "+-"] == ["-", "+"]
