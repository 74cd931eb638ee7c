"""No table, plot or page shows a row that the current params and files would not give."""

import shlex
import tarfile
from contextlib import chdir
from dataclasses import replace

import msgspec
import pytest
from dvc.utils.hydra import apply_overrides
from PIL import ImageDraw

import zsd
from tests.builders import REPOSITORY_ROOT, create_noise_image, read_default_params, write_file
from tests.projects import (
    TINY_PRESET,
    copy_project,
    create_small_params,
    read_csv_rows,
    read_json,
    run_stages_in_process,
    write_params,
)
from zsd.config.loader import load_project_config, parse_project_config
from zsd.config.methods import get_method_source_path
from zsd.evaluation.bootstrap import INTERVAL_METHOD
from zsd.evaluation.result_store import load_current_results, load_records
from zsd.pipeline.leaderboard import write_tables

WORD_VECTORS = "cat 1 0 0\ncow 0 1 0\nsheep 0 0 1\ndog 3 1 0\ncar 0 1 3\n"
CLASSES = [line.split()[0] for line in WORD_VECTORS.splitlines()]
EXCLUDED_HEADING = "Excluded rows"
END_TO_END_RECORD = "metrics/runs/tiny/end_to_end/small/devise/record.json"


def write_coco_subset(directory, subset, first_image_id):
    """Write two images for each class, with one object each."""
    images = []
    annotations = []
    for index, name in enumerate(CLASSES * 2):
        image_id = first_image_id + index
        label = CLASSES.index(name)
        image = create_noise_image(image_id)
        ImageDraw.Draw(image).rectangle((20, 20, 80, 80), fill=(50 * label, 0, 255))
        image.save(directory / f"{image_id}.png")
        images.append({"id": image_id, "file_name": f"{image_id}.png"})
        annotations.append({"image_id": image_id, "category_id": label, "bbox": [20, 20, 60, 60]})
    categories = [{"id": label, "name": name} for label, name in enumerate(CLASSES)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    write_file(directory / f"{subset}.json", coco)


def run_experiment(project, *overrides):
    """Do what `dvc exp run -f` does with a `-S` for each of `overrides`."""
    apply_overrides(project / "params.yaml", list(overrides))
    run_stages_in_process(project)


def run_refresh_command(project, command):
    program, options = command.split(" -S ", maxsplit=1)
    assert program == "dvc exp run"
    run_experiment(project, *shlex.split(options.replace(" -S ", " ")))


@pytest.fixture(scope="module")
def original_project(tmp_path_factory, tiny_backbone, tiny_resnet):
    """A project with current rows for backbones `a` and `b`, and for the preset `small`."""
    project = tmp_path_factory.mktemp("stale_rows")
    write_file(project / "data/words.txt", WORD_VECTORS)
    write_coco_subset(project / "data", "train", first_image_id=100)
    write_coco_subset(project / "data", "test", first_image_id=200)
    params = create_small_params(tiny_backbone)
    params.update(dataset="tiny", backbone="b", method="devise", figures="devise")
    params["methods"] = {"devise": {"vectors": "attributes", "lr": 0.003, "steps": 3}}
    params["folds"]["count"] = 0
    params["train"]["seeds"] = 1
    params["propose"].update(epochs=1)
    backbone = params["backbones"]["dinov2_small"]
    params["backbones"] = {"a": backbone | {"size": 56}, "b": backbone | {"size": 70}}
    params["presets"]["small"].update(TINY_PRESET, weights=str(tiny_resnet))
    params["presets"]["second"] = {"base": "small", "lr": 0.01}
    params["datasets"]["tiny"] = {
        "train": [{"annotations": "train.json"}],
        "test": [{"annotations": "test.json"}],
        "unseen": "dog, car",
        "protocol": "voc",
        "published_as": "voc",
        "vectors": {"glove": "words.txt"},
    }
    params["datasets"]["other"] = {"base": "tiny", "unseen": "cat, cow"}
    write_params(project, params)
    run_experiment(project, "regime=end_to_end")
    run_experiment(project, "regime=cached", "backbone=a")
    return project


@pytest.fixture
def tiny_project(original_project, tmp_path):
    return copy_project(original_project, tmp_path)


def list_leaderboard_backbones(project):
    return [row["backbone"] for row in read_csv_rows(project / "metrics/tiny/leaderboard.csv")]


def read_excluded_rows(project, page="metrics/tiny/leaderboard.md"):
    """Return the reason and the refresh command in the Markdown file `page`, by run title."""
    section = (project / page).read_text(encoding="utf-8").partition(EXCLUDED_HEADING)[2]
    table = [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("|")]
    return {
        title.strip(): (reason.strip(), command.strip(" `"))
        for title, _, reason, command in table[2:]
    }


def read_paper_tables(project):
    """Return tables.md without its list of excluded rows."""
    return (project / "metrics/tables.md").read_text("utf-8").partition(EXCLUDED_HEADING)[0]


def render_tables(project):
    with chdir(project):
        write_tables(load_project_config())


def change_protocol(project, monkeypatch):
    apply_overrides(project / "params.yaml", ["datasets.tiny.protocol=coco"])


def change_nms(project, monkeypatch):
    apply_overrides(project / "params.yaml", ["evaluate.nms=0.1"])


def change_vector_file(project, monkeypatch):
    write_file(project / "data/words.txt", WORD_VECTORS.replace("dog 3 1 0", "dog 0 3 1"))


def change_method_source(project, monkeypatch):
    """Make the pipeline hash an edited copy of the method's file."""
    source = get_method_source_path("devise").read_text(encoding="utf-8")
    write_file(project / "methods/devise.py", source + "# edited\n")
    monkeypatch.setattr("zsd.config.methods._METHODS_DIRECTORY", project / "methods")


def change_image(project, monkeypatch):
    create_noise_image(0).save(project / "data/200.png")


def test_current_rows_of_all_runs_are_shown(original_project):
    assert list_leaderboard_backbones(original_project) == ["a", "b", "small"]
    assert read_excluded_rows(original_project) == {}
    assert "**tiny, b**" in read_paper_tables(original_project)
    assert "**tiny, small (end_to_end)**" in read_paper_tables(original_project)
    assert "devise (small)" in (original_project / "metrics/tiny/losses.csv").read_text()


@pytest.mark.parametrize(
    ("change_input", "expected_reason"),
    [
        (change_protocol, "changed: dataset, split"),
        (change_nms, "changed: evaluate"),
        (change_vector_file, "changed: content of words.txt"),
        (change_method_source, "changed: method code"),
        (change_image, "changed: images"),
    ],
)
def test_changed_input_excludes_rows_until_refreshed(
    tiny_project, monkeypatch, change_input, expected_reason
):
    change_input(tiny_project, monkeypatch)
    run_experiment(tiny_project)
    assert list_leaderboard_backbones(tiny_project) == ["a"]
    assert list(read_json(tiny_project / "metrics/tiny/provenance.json")) == ["format", "a"]
    reason, command = read_excluded_rows(tiny_project)["tiny, b"]
    assert reason == expected_reason
    report = (tiny_project / "artifacts/tiny/report.html").read_text(encoding="utf-8")
    assert command in report.partition(EXCLUDED_HEADING)[2]

    run_refresh_command(tiny_project, command)
    assert list_leaderboard_backbones(tiny_project) == ["a", "b"]
    assert list(read_excluded_rows(tiny_project)) == ["tiny, small (end_to_end)"]


def test_changed_unseen_classes_exclude_rows_from_paper_tables_and_losses(tiny_project):
    losses_path = tiny_project / "metrics/tiny/losses.csv"
    run_experiment(tiny_project, "datasets.tiny.unseen=[dog,sheep]")
    assert "**tiny, a**" in read_paper_tables(tiny_project)
    assert "tiny, b" not in read_paper_tables(tiny_project)
    assert "tiny, small" not in read_paper_tables(tiny_project)
    assert read_csv_rows(losses_path) == []

    _, command = read_excluded_rows(tiny_project, "metrics/tables.md")["tiny, small (end_to_end)"]
    run_refresh_command(tiny_project, command)
    assert "**tiny, small (end_to_end)**" in read_paper_tables(tiny_project)
    assert {row["method"] for row in read_csv_rows(losses_path)} == {"devise (small)"}


def test_changed_vector_file_excludes_rows_of_unselected_dataset(tiny_project, monkeypatch):
    change_vector_file(tiny_project, monkeypatch)
    run_experiment(tiny_project, "dataset=other")
    assert "**other, a**" in read_paper_tables(tiny_project)
    assert "tiny, a" not in read_paper_tables(tiny_project)
    reason, _ = read_excluded_rows(tiny_project, "metrics/tables.md")["tiny, a"]
    assert reason == "changed: content of words.txt"


def test_rows_with_different_preset_values_are_not_ranked_together(tiny_project):
    overrides = ["regime=end_to_end", "+methods.conse.steps=3", "method=conse"]
    run_experiment(tiny_project, *overrides, "presets.small.lr=0.005")
    rows = read_csv_rows(tiny_project / "metrics/tiny/leaderboard.csv")
    assert [row["method"] for row in rows if row["regime"] == "end_to_end"] == ["conse"]
    reason, command = read_excluded_rows(tiny_project)["tiny, small (end_to_end)"]
    assert reason == "changed: preset"

    run_refresh_command(tiny_project, command)
    rows = read_csv_rows(tiny_project / "metrics/tiny/leaderboard.csv")
    assert {row["method"] for row in rows if row["regime"] == "end_to_end"} == {"conse", "devise"}


def test_variant_runs_end_to_end_beside_its_method_with_paper_scoring(tiny_project):
    run_experiment(
        tiny_project,
        *("regime=end_to_end", "end_to_end.preset=second", "+presets.second.scoring=paper"),
        *("+variants.wide={method:devise,margin:0.5}", "method=wide"),
    )
    record = read_json(tiny_project / "metrics/runs/tiny/end_to_end/second/wide/record.json")
    settings = record["variants"]["wide"]["settings"]
    assert (settings["margin"], settings["temperature"], settings["objectness_power"]) == (
        0.5,
        0,
        0,
    )
    assert read_json(tiny_project / "metrics/summary.json")["method"] == "wide"
    assert "| wide " in (tiny_project / "metrics/tiny/leaderboard.md").read_text(encoding="utf-8")
    assert read_excluded_rows(tiny_project) == {}


def test_second_preset_keeps_model_and_row_of_first(tiny_project):
    model_path = "artifacts/tiny/end_to_end/{}/devise/train/network.safetensors"
    first_weights = (tiny_project / model_path.format("small")).read_bytes()
    run_experiment(tiny_project, "regime=end_to_end", "end_to_end.preset=second")
    assert (tiny_project / model_path.format("small")).read_bytes() == first_weights
    assert (tiny_project / model_path.format("second")).read_bytes() != first_weights
    assert list_leaderboard_backbones(tiny_project) == ["a", "b", "second", "small"]


def test_record_without_image_hashes_is_excluded(tiny_project):
    path = tiny_project / "metrics/runs/tiny/b.json"
    record = read_json(path)
    del record["provenance"]["images_sha256"]
    del record["methods"]["devise"]["inputs"]["images"]
    write_file(path, record)
    render_tables(tiny_project)
    assert list_leaderboard_backbones(tiny_project) == ["a", "small"]
    reason, command = read_excluded_rows(tiny_project)["tiny, b"]
    assert reason == "not recorded: images"

    run_refresh_command(tiny_project, command)
    assert list_leaderboard_backbones(tiny_project) == ["a", "b", "small"]


def test_row_of_removed_backbone_is_named_without_command(tiny_project):
    apply_overrides(tiny_project / "params.yaml", ["~backbones.b"])
    render_tables(tiny_project)
    assert list_leaderboard_backbones(tiny_project) == ["a", "small"]
    assert read_excluded_rows(tiny_project) == {"tiny, b": ("not in params.yaml", "")}


def test_records_list_only_settings_that_were_used(original_project):
    """The dataset has no `attributes`, and the preset's optimizer trains the end-to-end row."""
    cached_row = read_json(original_project / "metrics/runs/tiny/a.json")["methods"]["devise"]
    end_to_end_row = read_json(original_project / END_TO_END_RECORD)["methods"]["devise"]
    assert cached_row["settings"]["lr"] == 0.003
    assert not {"lr", "steps", "weight_decay"} & set(end_to_end_row["settings"])
    for row in (cached_row, end_to_end_row):
        assert row["vectors"] == row["settings"]["vectors"] == "glove"
    for name in ("runs/tiny/a.json", "tiny/provenance.json", "tiny/a/tuning.csv"):
        text = (original_project / "metrics" / name).read_text(encoding="utf-8")
        assert "glove" in text
        assert "attributes" not in text


@pytest.mark.parametrize("path", ["metrics/runs/tiny/a.json", END_TO_END_RECORD])
def test_record_names_its_version_and_command(original_project, path):
    record = read_json(original_project / path)
    provenance = record["provenance"].get("devise", record["provenance"])
    assert provenance["versions"]["zsd"] == zsd.__version__
    assert f"dvc exp run -S dataset=tiny -S regime={record['regime']}" in provenance["command"]
    assert len(record["methods"]["devise"]["inputs_sha256"]) == 64


@pytest.fixture
def format1_config(tmp_path, monkeypatch):
    """The config of a project whose records are the format 1 fixtures."""
    with tarfile.open(REPOSITORY_ROOT / "tests/fixtures/format1.tar.xz") as archive:
        members = [member for member in archive if member.name.startswith("runs/")]
        archive.extractall(tmp_path / "metrics", members, filter="data")
    monkeypatch.chdir(tmp_path)
    return replace(parse_project_config(read_default_params()), dataset="shapes")


def assert_contains_stored_values(actual, stored):
    """A loaded record may have more keys than the stored one, and omits empty defaults.

    Its intervals are converted to wider ones, which contain the stored ones.
    """
    if isinstance(stored, dict):
        for key, value in stored.items():
            if key == "interval":
                for metric, (low, high) in value.items():
                    assert actual[key][metric][0] <= low <= high <= actual[key][metric][1]
            elif value not in ({}, []):
                assert_contains_stored_values(actual[key], value)
    else:
        assert actual == stored


def test_format1_records_open_with_every_row_and_metric(format1_config):
    directory = format1_config.paths.records.directory
    stored_cached = read_json(directory / "dinov2_small.json")
    del stored_cached["format"]
    stored_end_to_end = read_json(directory / "end_to_end.json")["presets"]["small"]
    cached, end_to_end = load_records(format1_config)
    assert list(cached.rows) == ["ridge", "blc", "mlc", "ms_zero", "stiff"]
    assert list(end_to_end.rows) == ["mlc"]
    assert_contains_stored_values(msgspec.to_builtins(cached), stored_cached)
    assert_contains_stored_values(msgspec.to_builtins(end_to_end), stored_end_to_end)


def test_format1_records_with_other_params_are_excluded(format1_config):
    results = load_current_results(format1_config, ["shapes"], [])
    assert results.runs == []
    excluded_names = [name for stale in results.stale_rows for name in stale.row_names]
    assert sorted(excluded_names) == ["blc", "mlc", "mlc", "ms_zero", "ridge", "stiff"]


def test_format1_rows_get_converted_intervals(format1_config):
    stored = read_json(format1_config.paths.records.get_cached_record("dinov2_small"))
    stored_row = stored["methods"]["ridge"]
    estimate = stored_row["figures"]["zsd_map50"]
    low, high = stored_row["interval"]["zsd_map50"]
    margin = 1.1 * max(estimate - low, high - estimate)
    row = load_records(format1_config)[0].methods["ridge"]
    assert row.interval_method == INTERVAL_METHOD
    expected = [max(0, estimate - margin), estimate + margin]
    assert margin > 0
    assert row.metric_intervals["zsd_map50"] == pytest.approx(expected, abs=0.01)
