"""The default detector's vocabulary, scoring and build pipeline."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import zsd
from detector import data, embed, evaluate, predict, predictions, propose, regions, train
from detector.config import MODEL_DIRECTORY
from detector.metrics import ScoredImages, find_min_score
from tests.builders import REPOSITORY_ROOT, create_annotations, create_noise_image, write_file
from tests.projects import read_json
from tests.toy import DEFAULT_DEVICE
from zsd.config.training import PostprocessConfig
from zsd.embeddings import siglip_encoder
from zsd.embeddings.concept_vocabulary import ConceptVocabulary
from zsd.embeddings.name_queries import build_queries
from zsd.engine.open_vocabulary_model import OpenVocabularyModel
from zsd.models.duplicate_decay import decay_duplicates
from zsd.models.model_lookup import SHIPPED_MODEL_DIRECTORY
from zsd.models.open_vocabulary_directory import VOCABULARY_FILENAME
from zsd.structures.class_names import COCO_CLASSES, VOC_CLASSES

TINY_VOCABULARY = {
    "things": {"furniture": [{"table, desk": ["dining table", "table dining"]}, "dining"]},
    "backgrounds": ["table table"],
    "distractors": ["thing"],
    "roles": {"table": ["altar"]},
}


@pytest.fixture(scope="module")
def vocabulary():
    return ConceptVocabulary.load(SHIPPED_MODEL_DIRECTORY / VOCABULARY_FILENAME)


@pytest.fixture
def embedded_texts(vocabulary, tmp_path, monkeypatch):
    """The texts that are embedded. Each gets the last distractor's embedding."""
    texts = []

    def encode_texts(new_texts, weights):
        texts.extend(new_texts)
        return vocabulary.embeddings[-1:]

    monkeypatch.setattr(siglip_encoder, "encode_texts", encode_texts)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return texts


def list_texts(vocabulary, mask):
    return {vocabulary.texts[index] for index in np.flatnonzero(mask)}


def test_shipped_vocabulary_has_the_entries_of_its_source(vocabulary, monkeypatch):
    monkeypatch.setattr(embed, "encode_texts", lambda texts, weights: np.zeros((len(texts), 1)))
    source = yaml.safe_load((REPOSITORY_ROOT / embed.SOURCE_PATH).read_text())
    expected = embed.build_vocabulary(source, "{}", "")
    assert vocabulary.texts == expected.texts
    assert vocabulary.entries_by_name == expected.entries_by_name
    assert all(map(vocabulary.find_entries, COCO_CLASSES + VOC_CLASSES))


@pytest.mark.parametrize(
    ("name", "expected_texts"),
    [
        ("Bikes", {"bicycle"}),
        ("a puppy", {"dog"}),
        ("PUPPIES", {"dog"}),
        ("buses", {"bus"}),
        ("glasses", {"eyeglasses", "sunglasses"}),
        ("hot_dog", {"hot dog"}),
        ("tvmonitor", {"television"}),
        ("pet", {"dog", "cat", "rabbit", "hamster", "guinea pig"}),
        ("red car", set()),
        ("thing", set()),
    ],
)
def test_name_finds_its_entries(vocabulary, name, expected_texts):
    assert {vocabulary.texts[index] for index in vocabulary.find_entries(name)} == expected_texts


@pytest.mark.usefixtures("embedded_texts")
@pytest.mark.parametrize(
    ("name", "own_texts", "rival_texts"),
    [
        ("people", {"person", "man", "woman", "small child"}, set()),
        ("men", {"man"}, {"woman", "small child"}),
        ("skiers", set(), {"person", "man", "woman", "small child"}),
        ("old man with a dog", set(), {"person", "man", "woman", "small child"}),
    ],
)
def test_name_is_told_from_the_other_kinds_of_its_thing(vocabulary, name, own_texts, rival_texts):
    queries = build_queries([name], vocabulary, "")
    assert list_texts(vocabulary, queries.family_masks) == {"person", "man", "woman", "small child"}
    assert list_texts(vocabulary, queries.own_masks) == own_texts
    assert list_texts(vocabulary, queries.rival_masks) == rival_texts


@pytest.mark.usefixtures("embedded_texts")
def test_name_nearest_to_a_distractor_has_every_entry_as_a_rival(vocabulary):
    queries = build_queries(["asdfgh"], vocabulary, "")
    assert not queries.family_masks.any()
    assert queries.rival_masks.all()


def test_only_new_names_are_embedded_and_only_once(vocabulary, embedded_texts):
    first = build_queries(["zebra", "Red_Car"], vocabulary, "")
    second = build_queries(["dog", "red car"], vocabulary, "")
    assert embedded_texts == ["a photo of a red car"]
    assert torch.equal(first.embeddings, second.embeddings)


def test_only_a_box_that_overlaps_a_better_one_of_its_class_decays():
    boxes = torch.tensor([[0, 0, 0.4, 0.4], [0, 0, 0.2, 0.2], [0.5, 0.5, 1, 1]])
    scores = torch.tensor([[0.8, 0], [0.5, 0.5], [0.3, 0.9]])
    expected = torch.tensor([[0.8, 0], [0.5 * (1 - 0.8 * 0.5) ** 3, 0.5], [0.3, 0.9]])
    torch.testing.assert_close(decay_duplicates(boxes, scores), expected)


def test_operating_point_counts_objects_and_absent_classes():
    annotations = create_annotations(["ox", "cat"], [(0, 0, 0, 0, 50, 50), (1, 0, 0, 0, 50, 50)])
    scores = torch.tensor([[[0.9, 0.6]], [[0.2, 0.1]]])
    boxes = torch.tensor([0, 0, 0.5, 0.5]).expand(2, 1, 4)
    images = ScoredImages(annotations, boxes, scores, PostprocessConfig())
    assert images.compute_operating_point(0.5) == dict.fromkeys(
        ["recall", "mean_class_recall", "absent_classes_with_a_box", "precision"], 50
    )
    assert find_min_score([images], 0.5) == pytest.approx(0.35)


def write_dataset(name, image_ids):
    for image_id in image_ids:
        create_noise_image(image_id).save(f"data/{image_id}.png")
    content = {
        "images": [{"id": index, "file_name": f"{index}.png"} for index in image_ids],
        "categories": [{"id": 0, "name": "table"}, {"id": 1, "name": "dining"}],
        "annotations": [
            {"image_id": index, "category_id": index % 2, "bbox": [5, 5, 80, 80]}
            for index in image_ids
        ],
    }
    write_file(Path(f"data/{name}.json"), content)
    return {"own": {"annotations": f"{name}.json"}}


@pytest.fixture(scope="module")
def built_project(tiny_backbone, siglip_directory, tmp_path_factory):
    """The working directory is a project in which every stage has run, on tiny weights."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(tmp_path_factory.mktemp("detector"))
        monkeypatch.delenv("ZSD_DATA", raising=False)
        monkeypatch.setenv("XDG_CACHE_HOME", str(Path.cwd()))
        Path("data").mkdir()
        shutil.copy(REPOSITORY_ROOT / "params.yaml", ".")
        params = yaml.safe_load((REPOSITORY_ROOT / "detector/params.yaml").read_text())
        train_set = write_dataset("train", range(7))  # the last image is a test image
        params["data"] = {"archives": [], "train": train_set, "test": write_dataset("test", [6, 7])}
        params["backbone"] |= {"weights": str(siglip_directory), "size": 32}
        params["backbone"]["locator"] |= {"weights": str(tiny_backbone), "layers": 1, "size": 56}
        params["prompt"] = "{}"
        params["propose"] = {"epochs": 1, "channels": 8, "per_image": 10}
        params["regions"]["per_image"] = 12
        params["scorer"] |= {"adapter_steps": 3, "calibrator_steps": 3}
        params["probes"] = {"synonyms": {"desk": "table"}, "meaningless": "asdfgh"}
        write_file(Path("detector/params.yaml"), yaml.safe_dump(params))
        write_file(embed.SOURCE_PATH, yaml.safe_dump(TINY_VOCABULARY))
        data.write_annotations()
        propose.train_proposals()
        embed.embed_vocabulary()
        regions.write_regions()
        train.build_model()
        predict.predict_test_images()
        stand_in = OpenVocabularyModel(MODEL_DIRECTORY, DEFAULT_DEVICE)
        predictions.write_predictions(stand_in, "owlvit", "")
        evaluate.evaluate_detectors()
        yield


@pytest.mark.usefixtures("built_project")
def test_pipeline_trains_on_no_test_image_and_measures_synonyms():
    provenance = read_json(MODEL_DIRECTORY / "open_vocabulary.json")["provenance"]
    assert provenance["training_sets"]["own"]["images"] == 6
    metrics = read_json(evaluate.METRICS_PATH)["own"]
    assert metrics["images"] == 2
    recalls = metrics["default"]["synonym_recall"]["desk"]
    assert recalls["desk"] == recalls["table"]


@pytest.mark.usefixtures("built_project")
@pytest.mark.parametrize("name", ["table", "dining table", "dining dining"])
@torch.inference_mode()
def test_score_does_not_depend_on_the_other_names(name, monkeypatch):
    monkeypatch.setattr("zsd.models.name_scorer.LOGIT_SCALE", 1)  # so that no score is 0
    model = zsd.Detector.load(MODEL_DIRECTORY).model
    images = [create_noise_image(0)]
    _, alone = model.create_predictor([name])(images)
    other_names = ["furniture", "altar", "table dining", "table table table"] * 130
    _, together = model.create_predictor([*other_names, name])(images)
    assert alone.max() > 0
    torch.testing.assert_close(together[..., -1:], alone, atol=1e-6, rtol=1e-3)
