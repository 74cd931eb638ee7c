"""Models in stored format 1 give their pinned outputs, and new files have the same keys.

tests/fixtures/README.md describes the archive.
"""

import json
import shutil
import tarfile

import pytest
import torch
from safetensors.torch import load_file
from sklearn.datasets import load_sample_image

import zsd
from tests.builders import REPOSITORY_ROOT
from tests.toy import CPU
from zsd.config.methods import list_method_names
from zsd.embeddings.class_embeddings import ClassEmbeddings
from zsd.methods.shared.regions import Regions
from zsd.models.extractor_config import FasterRCNNConfig, FrozenExtractorConfig
from zsd.models.faster_rcnn import FasterRCNN
from zsd.models.model_directory import METADATA_FILENAME, NETWORK_FILENAME, ModelMetadata
from zsd.models.predictor import ZeroShotPredictor
from zsd.models.state_dict import export_state
from zsd.utils.files import load_arrays, read_record

CACHED_MODEL = "cached_blc"
END_TO_END_MODELS = ["end_to_end_blc_pyramid", "end_to_end_mlc_c5", "end_to_end_ms_zero_c4"]

# These allow for the rounding of another CPU's kernels.
BOX_TOLERANCE = 0.1  # pixels
SCORE_TOLERANCE = 5e-3  # relative


@pytest.fixture(scope="module")
def fixture_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("format1")
    with tarfile.open(REPOSITORY_ROOT / "tests/fixtures/format1.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    yield directory
    shutil.rmtree(directory)  # 340 MB


@pytest.fixture(scope="module")
def pinned_detections(fixture_directory):
    return json.loads((fixture_directory / "detections.json").read_text())


@pytest.fixture(params=list_method_names())
def predictor_path(request, fixture_directory):
    path = fixture_directory / "predictors" / f"{request.param}.safetensors"
    if not path.exists():
        pytest.skip(f"the method {request.param} was added after format 1 was pinned")
    return path


@pytest.fixture(autouse=True)
def use_cpu_fp32(monkeypatch):
    monkeypatch.setattr("zsd.detector.select_device", lambda: CPU)


def assert_detections_include(actual, expected):
    """Each expected detection must be in `actual`, at its rank or at that of a near-tied score."""
    expected_scores = torch.tensor(expected["scores"])
    top_scores = actual["scores"][: len(expected_scores)]
    torch.testing.assert_close(top_scores, expected_scores, rtol=SCORE_TOLERANCE, atol=0)
    for box, label, score in zip(
        expected["boxes"], expected["labels"], expected_scores, strict=True
    ):
        is_same_box = (actual["boxes"] - torch.tensor(box)).abs().amax(dim=1) < BOX_TOLERANCE
        is_same_score = torch.isclose(actual["scores"], score, rtol=SCORE_TOLERANCE, atol=0)
        is_match = is_same_box & is_same_score & (actual["labels"] == label)
        assert is_match.any(), f"no detection has label {label}, box {box} and score {score}"


def get_shapes(arrays):
    return {key: array.shape for key, array in arrays.items()}


def assert_same_keys(actual_path, expected_path):
    """Compare the tensors' keys and shapes, and the records' keys. A config may gain keys."""
    actual_arrays, actual_record = load_arrays(actual_path)
    expected_arrays, expected_record = load_arrays(expected_path)
    assert get_shapes(actual_arrays) == get_shapes(expected_arrays)
    assert actual_record.keys() == expected_record.keys()
    assert actual_record["config"].keys() >= expected_record["config"].keys()


@pytest.mark.parametrize("model_name", [CACHED_MODEL, *END_TO_END_MODELS])
def test_model_directory_gives_pinned_detections(fixture_directory, pinned_detections, model_name):
    detector = zsd.Detector.load(fixture_directory / "models" / model_name)
    (actual,) = detector([fixture_directory / "image.png"], pinned_detections["classes"])
    expected = pinned_detections["models"][model_name]
    assert len(actual["scores"]) == len(expected["scores"])
    assert_detections_include(actual, expected)


def test_model_on_real_backbones_gives_pinned_detections(pinned_detections):
    classes = ["flower", "zebra", "person", "pottedplant"]
    detector = zsd.Detector.load(REPOSITORY_ROOT / "tests/fixtures/format1_zenith")
    (actual,) = detector([load_sample_image("flower.jpg")], classes)
    assert_detections_include(actual, pinned_detections["shipped"])


def test_predictor_gives_pinned_boxes_and_scores(fixture_directory, predictor_path):
    tensors = load_file(fixture_directory / "predictions.safetensors")
    _, class_names = load_arrays(fixture_directory / "predictions.safetensors")
    proposals = Regions(
        features=tensors["regions.features"],
        boxes=tensors["regions.boxes"],
        objectness=tensors["regions.objectness"],
        image=tensors["regions.image"],
        context=tensors["regions.context"],
        dense_predictions=tensors["regions.votes"],
        targets=tensors["regions.targets"],
    )
    embeddings = ClassEmbeddings.load(fixture_directory / "vectors.safetensors")
    predictor = ZeroShotPredictor.load(predictor_path, class_names["seen"], CPU.device)
    candidates = predictor.build_candidates(embeddings, class_names["seen"] + class_names["unseen"])
    with torch.inference_mode():
        boxes, scores = predictor(proposals, candidates)
    name = predictor_path.stem
    torch.testing.assert_close(boxes, tensors[f"{name}.boxes"], rtol=0, atol=1e-5)
    torch.testing.assert_close(scores, tensors[f"{name}.scores"], rtol=1e-3, atol=1e-6)


def test_new_predictor_has_pinned_keys(toy, predictor_path, tmp_path):
    predictor = toy.train_predictor(predictor_path.stem, steps=0)
    predictor.save(tmp_path / "predictor.safetensors")
    assert_same_keys(tmp_path / "predictor.safetensors", predictor_path)


@pytest.mark.parametrize("model_name", END_TO_END_MODELS)
def test_new_faster_rcnn_has_pinned_keys(fixture_directory, model_name):
    model_directory = fixture_directory / "models" / model_name
    pinned_record = ModelMetadata.load(model_directory).extractor
    config = FasterRCNNConfig.from_record(pinned_record, model_name)
    assert config.to_record() == pinned_record
    pinned_arrays, _ = load_arrays(model_directory / NETWORK_FILENAME)
    assert get_shapes(export_state(FasterRCNN(config, None, CPU))) == get_shapes(pinned_arrays)


def test_new_metadata_equals_pinned_metadata(fixture_directory, tmp_path):
    model_directory = fixture_directory / "models" / CACHED_MODEL
    metadata = ModelMetadata.load(model_directory)
    config = FrozenExtractorConfig.from_record(metadata.extractor, CACHED_MODEL)
    expected_backbone = metadata.extractor["backbone"] | {
        "locator": None,
        "proposal_layers": [],
        "keep_aspect_ratio": False,
        "surround_weight": 0,
    }
    assert config.to_record() == metadata.extractor | {"backbone": expected_backbone}
    metadata.save(tmp_path)
    expected = read_record(model_directory / METADATA_FILENAME)
    assert read_record(tmp_path / METADATA_FILENAME) == expected
