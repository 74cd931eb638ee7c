"""Unlabeled images: which are selected, that their labels stay hidden, and Zenith's prototypes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.builders import create_noise_image, read_default_params, write_file
from tests.toy import SEEN, UNSEEN
from zsd.config.loader import parse_project_config
from zsd.data.manifest import Manifest
from zsd.data.unlabeled import audit_unlabeled_set
from zsd.engine.cached_training import UnlabeledImages
from zsd.methods.shared.registry import get_method_class
from zsd.models.predictor import ZeroShotPredictor
from zsd.pipeline.check import check_params
from zsd.pipeline.download import download_inputs
from zsd.pipeline.split import split_dataset
from zsd.structures.annotations import Annotations
from zsd.structures.split import Split
from zsd.utils.errors import InputError
from zsd.utils.files import read_record

CLASSES = ["ox", "cat", "emu"]
BOX = (5, 5, 50, 50)


def write_coco_file(path, objects):
    """Each of `objects` is an image id, a label and a box. An image is noise seeded by its id."""
    image_ids = sorted({image_id for image_id, _, _ in objects})
    for image_id in image_ids:
        create_noise_image(image_id).save(path.with_name(f"{image_id}.png"))
    content = {
        "images": [{"id": image_id, "file_name": f"{image_id}.png"} for image_id in image_ids],
        "categories": [{"id": label, "name": name} for label, name in enumerate(CLASSES)],
        "annotations": [
            {"image_id": image_id, "category_id": label, "bbox": box}
            for image_id, label, box in objects
        ],
    }
    write_file(path, content)


@pytest.fixture
def run_split(tmp_path, monkeypatch):
    """Return a function that splits a dataset whose images 3 and 4 have the unseen class."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ZSD_DATA", raising=False)
    Path("data").mkdir()

    def split_with(hidden_objects=((3, 2, BOX), (4, 2, BOX)), **unlabeled):
        write_coco_file(Path("data/train.json"), [(1, 0, BOX), (2, 1, BOX), *hidden_objects])
        write_coco_file(Path("data/test.json"), [(5, 0, BOX), (5, 2, BOX)])
        sources = {name: [{"annotations": f"{name}.json"}] for name in ("train", "test")}
        dataset = sources | {"unseen": "emu"}
        params = {"dataset": "own", "datasets": {"own": dataset}, "unlabeled": unlabeled}
        config = parse_project_config(read_default_params() | params)
        download_inputs(config)
        split_dataset(config)
        return config.paths

    return split_with


def test_dropped_images_are_stored_without_labels(run_split):
    paths = run_split()
    assert Annotations.load(paths.unlabeled_images).image_files == ["3.png", "4.png"]
    expected = {"images": 2, "classes": 0, "boxes": 0, "test_images": 0}
    assert read_record(paths.split_audit)["unlabeled"] == expected


def test_hidden_labels_change_no_file_that_training_reads(run_split):
    def read_subsets(paths):
        return {path.name: path.read_bytes() for path in paths.split.glob("*.safetensors")}

    expected = read_subsets(run_split())
    assert "unlabeled.safetensors" in expected
    other_objects = [(3, 0, BOX), (3, 2, (1, 2, 3, 4)), (4, 2, (9, 9, 9, 9)), (4, 2, BOX)]
    assert read_subsets(run_split(other_objects)) == expected


def test_directory_loses_copies_of_test_and_training_images(run_split):
    Path("data/pool/nested").mkdir(parents=True)
    for name, seed in (("nested/new.png", 9), ("test.bmp", 5), ("train.png", 1)):
        create_noise_image(seed).save(Path("data/pool", name))
    write_file(Path("data/pool/notes.txt"), "")
    paths = run_split(directory="pool")
    assert Annotations.load(paths.unlabeled_images).image_files == ["pool/nested/new.png"]


def test_max_images_limits_the_set(run_split):
    assert Annotations.load(run_split(max_images=1).unlabeled_images).image_count == 1


def test_directory_without_images_is_rejected(run_split):
    with pytest.raises(InputError, match=r"unlabeled\.directory: .*missing: not a directory"):
        run_split(directory="missing")


@pytest.mark.parametrize(("subset", "leak"), [("train", "'boxes': 2"), ("test", "images': 1")])
def test_audit_rejects_labels_and_test_images(run_split, subset, leak):
    paths = run_split()
    split = Split.load(paths.split)
    split.subsets[subset].save(paths.unlabeled_images)
    with pytest.raises(InputError, match=leak):
        audit_unlabeled_set(paths.unlabeled_images, split, Manifest.load(paths.manifest))


def train_zenith(toy, classes_in_images):
    """Train with the toy test images of `classes_in_images` as unlabeled ones."""
    indices = np.flatnonzero(toy.test_cache.annotations.find_images_with(classes_in_images))
    data = replace(toy.training_data, unlabeled=UnlabeledImages(toy.test_cache, indices))
    return toy.train_predictor("zenith", training_data=data, joint=True, unlabeled=True)


@torch.no_grad()
def compute_scores(predictor, toy, classes):
    """Return [N, len(classes)] the scores of each test image's object."""
    regions = toy.test_cache.get_proposals(np.arange(toy.test_cache.annotations.image_count))
    _, scores = predictor(regions, predictor.build_candidates(toy.embeddings, classes))
    return scores[:, 0].cpu()


def test_prototypes_get_weight_only_where_images_have_their_class(toy):
    with_objects = train_zenith(toy, UNSEEN).method.prototype_weights
    without_objects = train_zenith(toy, SEEN).method.prototype_weights
    assert with_objects.mean() > 2 * without_objects.mean()


def test_no_unlabeled_image_gives_plain_zenith(toy):
    expected = compute_scores(toy.train_predictor("zenith", joint=True), toy, SEEN + UNSEEN)
    torch.testing.assert_close(compute_scores(train_zenith(toy, []), toy, SEEN + UNSEEN), expected)


def test_stored_prototypes_apply_to_their_own_classes_only(toy, tmp_path):
    predictor = train_zenith(toy, UNSEEN)
    plain = toy.train_predictor("zenith", joint=True)
    predictor.save(tmp_path / "predictor.safetensors")
    loaded = ZeroShotPredictor.load(tmp_path / "predictor.safetensors", SEEN, torch.device("cpu"))
    expected = compute_scores(predictor, toy, UNSEEN)
    assert not torch.allclose(expected, compute_scores(plain, toy, UNSEEN), atol=1e-3)
    torch.testing.assert_close(compute_scores(loaded, toy, UNSEEN[::-1]).flip(1), expected)
    new_class = ["dotted star"]
    torch.testing.assert_close(
        compute_scores(predictor, toy, new_class), compute_scores(plain, toy, new_class)
    )


def test_unlabeled_images_need_the_cached_regime(toy):
    with pytest.raises(InputError, match="unlabeled images need regime=cached"):
        toy.train_predictor("zenith", joint=True, unlabeled=True, steps=0)
    params = read_default_params() | {"regime": "end_to_end", "method": "zenith_unlabeled"}
    with pytest.raises(InputError, match="zenith_unlabeled: unlabeled images need regime=cached"):
        check_params(parse_project_config(params))


def test_method_that_uses_unlabeled_images_without_the_setting_is_refused(monkeypatch):
    monkeypatch.setattr(get_method_class("ridge"), "uses_unlabeled_images", lambda config: True)
    with pytest.raises(InputError, match=r"methods.ridge: .* sets `unlabeled: true`"):
        check_params(parse_project_config(read_default_params()))
