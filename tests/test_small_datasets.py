"""The stages from `folds` to `leaderboard`, on a user's dataset with one object per image."""

import csv
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.builders import create_annotations, create_noise_image, read_default_params
from tests.result_projects import BOX, run_for_json, write_params
from zsd.config.loader import read_params
from zsd.embeddings.class_embeddings import ClassEmbeddings
from zsd.pipeline.collect import collect_results
from zsd.pipeline.evaluate import evaluate_method
from zsd.pipeline.folds import cache_folds
from zsd.pipeline.leaderboard import publish_leaderboard
from zsd.pipeline.train import train_method
from zsd.structures.split import Split
from zsd.utils.files import write_record

CLASSES = ["cat", "cow", "dog"]  # the last is unseen
IMAGE_COUNT = 12
FEATURE_DIM = 8

# Normalized xyxy boxes.
COVERING_PROPOSAL = [0.1, 0.1, 0.5, 0.5]
DISJOINT_PROPOSAL = [0.6, 0.6, 0.9, 0.9]


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ZSD_DATA", raising=False)
    entry = {"train": [], "test": [], "unseen": "dog", "vectors": {"attributes": "a.csv"}}
    return write_params(
        dataset="own",
        datasets={"own": entry},
        external={},
        methods={"ms_zero": {"steps": 3}, "zenith": {"steps": 3}},
        variants={},
        figures="ms_zero",
        train=read_default_params()["train"] | {"seeds": 1},
    )


def create_subset(classes):
    return create_annotations(classes, [(i, i % len(classes), *BOX) for i in range(IMAGE_COUNT)])


def write_region_cache(directory, annotations, first_proposal):
    """Write two proposals for each image. The first has the features of the image's object."""
    image_count = annotations.image_count
    features = np.random.default_rng(0).normal(0, 0.1, (image_count, 2, FEATURE_DIM))
    features[:, 0] += np.eye(FEATURE_DIM)[annotations.labels]
    arrays = {
        "features": features,
        "ground_truth_features": features[:, 0],
        "context": features[:, None, :1],
        "boxes": np.tile([first_proposal, DISJOINT_PROPOSAL], (image_count, 1, 1)),
        "objectness": np.tile([0.9, 0.1], (image_count, 1)),
        "max_iou": np.tile([1, 0], (image_count, 1)),
        "dense_predictions": np.tile([*first_proposal, 0.9], (image_count, 2, 2, 1)),
    }
    directory.mkdir(parents=True)
    for name, array in arrays.items():
        np.save(directory / f"{name}.npy", array.astype(np.float32))
    np.save(directory / "matched_indices.npy", np.zeros((image_count, 2), np.int32))


def write_upstream_artifacts(config, test, test_proposal):
    """Write the outputs of the stages up to `features`."""
    paths = config.paths
    train = create_subset(CLASSES[:-1])
    extra = train.select_classes([]).select_images(np.zeros(IMAGE_COUNT, bool))
    Split(train, test, extra, config.dataset_config.protocol).save(paths.split)
    write_record(paths.split_audit, {})
    write_record(paths.split_hashes, {"split": "a", "images": "b"})
    write_record(paths.get_input_hashes("files"), {"sha256": {}})
    vectors = {"attributes": np.array([[1.0, 0, 0], [0, 1, 0], [1, 0, 1]])}
    embeddings = ClassEmbeddings(
        {"attributes": CLASSES}, vectors, config.vector_sources, {"attributes": {}}, []
    )
    embeddings.save(paths.class_embeddings)
    write_region_cache(paths.features / "train", train, COVERING_PROPOSAL)
    write_region_cache(paths.features / "extra", extra, COVERING_PROPOSAL)
    extra.save(paths.unlabeled_images)
    write_region_cache(paths.unlabeled_features, extra, COVERING_PROPOSAL)
    write_region_cache(paths.features / "test", test, test_proposal)
    extractor = {"backbone": {"track": "label_free"}}
    write_record(paths.extractor_record, {"extractor": extractor, "provenance": {}})
    paths.extractor_network.touch()
    config.data_directory.mkdir()
    for file in test.image_files:
        create_noise_image(0).save(config.data_directory / file)


def run_stages(config, test, test_proposal):
    """Return the first row of leaderboard.csv, and the texts of leaderboard.md and the report."""
    write_upstream_artifacts(config, test, test_proposal)
    cache_folds(config)
    for method in config.methods:
        train_method(config, method)
        evaluate_method(config, method)
    collect_results(config)
    publish_leaderboard(config)
    assert config.paths.detection_grid.is_file()
    with Path("metrics/own/leaderboard.csv").open(encoding="utf-8") as file:
        first_row = next(csv.DictReader(file))
    page_paths = [Path("metrics/own/leaderboard.md"), config.paths.html_report]
    return first_row, [path.read_text(encoding="utf-8") for path in page_paths]


def test_default_protocol_measures_gzsd_and_pages_state_its_limits(config, caplog, capsys):
    with caplog.at_level(logging.WARNING):
        row, pages = run_stages(config, create_subset(CLASSES), COVERING_PROPOSAL)
    assert float(row["gzsd_seen_map50"]) > 0
    assert "own has 2 seen classes. No fold could be built" in caplog.text
    for page in pages:
        assert "No fold could be built" in page
        assert "ZSD (4), ZSD on mixed images (4), GZSD seen (8), GZSD unseen (4)" in page
        assert "scores of zenith share no softmax" in page
    capsys.readouterr()
    assert "gzsd_hm_map50" in run_for_json(capsys, "compare", "zenith", "ms_zero")["metrics"]


def test_row_with_unlabeled_images_is_marked_and_ranked_separately(config, capsys):
    variant = {"method": "zenith", "joint": True, "unlabeled": True}
    params = read_params(Path("params.yaml")) | {"variants": {"self_trained": variant}}
    _, (markdown, report) = run_stages(
        write_params(**params), create_subset(CLASSES), COVERING_PROPOSAL
    )
    other_tables, unlabeled_table = markdown.split("| with unlabeled images |")
    assert "self_trained †" in unlabeled_table
    assert "self_trained" not in other_tables
    assert "with unlabeled images" in report
    capsys.readouterr()
    assert "self\\_trained" in run_for_json(capsys, "table", "unlabeled")["latex"]


def test_stages_finish_when_no_proposal_covers_an_object(config):
    row, _ = run_stages(config, create_subset(CLASSES), DISJOINT_PROPOSAL)
    assert float(row["zsd_map50"]) == 0
    assert "hubness" not in row


def test_stages_finish_when_every_unseen_box_is_a_crowd(config):
    test = create_subset(CLASSES)
    row, pages = run_stages(config, replace(test, is_crowd=test.labels == 2), COVERING_PROPOSAL)
    assert row["zsd_map50"] == ""
    assert float(row["gzsd_seen_map50"]) > 0
    for page in pages:
        assert "Too few ground-truth boxes: ZSD (0)" in page


def test_on_coco_settings_apply_unless_protocol_is_voc(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = write_params()
    fusions = {}
    for protocol in ("voc", "coco", "full"):
        datasets = {config.dataset: replace(config.dataset_config, protocol=protocol)}
        plan = replace(config, datasets=datasets).build_method_plan("ms_zero")
        fusions[protocol] = plan.entry["fusion"]
    assert fusions == {"voc": "avg_n", "coco": "avg_u", "full": "avg_u"}
    assert {dataset.protocol for dataset in config.datasets.values()} == {"voc", "coco"}
