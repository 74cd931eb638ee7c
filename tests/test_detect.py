"""`zsd.Detector` and `zsd detect`."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image
from sklearn.datasets import load_sample_image

import zsd
from tests.builders import REPOSITORY_ROOT, write_file
from tests.projects import read_code_blocks, read_json
from tests.toy import DEFAULT_DEVICE
from zsd.cli import main
from zsd.evaluation.predictions import Predictions
from zsd.evaluation.row_evaluation import RowEvaluation
from zsd.models.model_lookup import SHIPPED_MODEL_DIRECTORY
from zsd.structures.split import Split
from zsd.utils.hashing import hash_files

CLASSES = ["plain cross", "striped circle"]


@pytest.fixture(scope="module")
def model_directory(project, tmp_path_factory):
    """A writable copy, outside the project."""
    original = project / "artifacts/shapes/dinov2_small/train/ridge"
    copy = tmp_path_factory.mktemp("exported") / "model"
    return shutil.copytree(original, copy, copy_function=shutil.copyfile)


@pytest.fixture(scope="module")
def detector(model_directory):
    return zsd.Detector.load(model_directory)


@pytest.fixture
def image(project, tmp_path, monkeypatch):
    """A 300 x 200 test image, which is also a.png in a temporary working directory."""
    monkeypatch.chdir(tmp_path)
    original = Image.open(project / "artifacts/shapes/generate/images/test_0001.jpg")
    image = original.resize((300, 200))
    image.save("a.png")
    return image


def run_detect(capsys, arguments):
    main(["detect", *shlex.split(arguments), "--json"])
    return json.loads(capsys.readouterr().out)


def assert_same_detections(actual, expected):
    assert len(expected[0]["scores"]) > 0
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-5)


def test_detector_matches_pipeline_on_test_images(project, detector):
    artifacts = project / "artifacts/shapes"
    test = Split.load(artifacts / "split").test
    predictions = Predictions.load(artifacts / "dinov2_small/detections/ridge/ridge")
    stored = predictions.seeds[0].detections["all"]
    results = detector([artifacts / "generate" / file for file in test.image_files], test.classes)
    assert len(stored) > 0
    for image_index in np.unique(stored.image_indices):
        expected = stored.select(stored.image_indices == image_index)
        actual = results[image_index]
        assert actual["scores"].numpy() == pytest.approx(expected.scores, abs=1e-5)
        assert actual["labels"][:5].tolist() == expected.labels[:5].tolist()
        expected_corners = expected.boxes_xywh[:5, :2]
        assert actual["boxes"][:5, :2].numpy() == pytest.approx(expected_corners, abs=1e-3)


def test_model_directory_is_self_contained(model_directory, tiny_backbone):
    assert str(tiny_backbone) not in (model_directory / "model.json").read_text()
    assert {path.suffix for path in model_directory.rglob("*.*")} == {".json", ".safetensors"}


def test_every_image_type_gives_same_detections(detector, image):
    expected = detector("a.png", CLASSES)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.transpose(Image.Transpose.ROTATE_90).save("rotated.png", exif=exif)
    pixels = np.array(image)
    tensor = torch.from_numpy(pixels).permute(2, 0, 1)
    inputs = [
        *(Path("rotated.png"), Image.open("rotated.png"), image.convert("RGBA")),
        *(pixels, tensor, tensor / 255, tensor[None]),
    ]
    for image_input in inputs:
        assert_same_detections(detector(image_input, CLASSES), expected)
    boxes = expected[0]["boxes"]
    assert boxes[:, 2].max() > 200 >= boxes[:, 3].max()


def test_empty_batch_gives_empty_list(detector):
    assert detector([], CLASSES) == []


def test_normalized_tensor_is_rejected(detector):
    with pytest.raises(zsd.InputError, match="image 0: expected uint8, or unnormalized floats"):
        detector(torch.full((3, 8, 8), -1.0), CLASSES)


def test_respelled_and_repeated_names_are_one_class(detector, image):
    actual = detector(image, ["Plain_Cross", "striped circle", "plain cross"])
    assert_same_detections(actual, detector(image, CLASSES))


def test_new_class_uses_given_vectors(model_directory, detector, image):
    write_file(Path("new.csv"), "plus,1,0,0,0,0,0,1,0\nplain circle,1,0,0,1,0,0,0,0\n")
    actual = zsd.Detector.load(model_directory, "new.csv")(image, ["plus", "striped circle"])
    assert_same_detections(actual, detector(image, CLASSES))


@pytest.mark.usefixtures("image")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.png --classes 'plain cros'", "Did you mean 'plain cross'"),
        ("a.png --classes x --vectors short.txt", "shape (2,), not (8,)"),
        ("a.png --classes x --vectors other.csv", "seen classes have other directions"),
        ("a.png --classes x --vectors glov=short.txt", "unknown embedding type 'glov'"),
        ("a.png truncated.png --classes x --draw out", "truncated.png: not a readable image"),
        ("a.png none.png --classes x", "none.png: this image is missing"),
        ("empty --classes x", "empty: holds no image"),
        ("a.png --classes x --coco out.json", "--ids DATASET go together"),
        ("a.png --classes x --model empty", "not a model directory"),
    ],
)
def test_invalid_input_exits_2_and_writes_nothing(model_directory, capsys, arguments, message):
    write_file(Path("short.txt"), "x 1 0\n")
    write_file(Path("other.csv"), "x,1,0,0,0,0,0,1,0\nplain circle,0,1,0,0,1,0,0,0\n")
    write_file(Path("empty/notes.txt"), "")
    Path("truncated.png").write_bytes(Path("a.png").read_bytes()[:3000])
    with pytest.raises(SystemExit, match="2"):
        run_detect(capsys, f"--model {model_directory} {arguments}")
    assert message in capsys.readouterr().err
    assert list(Path().glob("out*")) == []


def truncate_predictor(directory):
    path = directory / "seed0.safetensors"
    path.write_bytes(path.read_bytes()[:-9])


def change_backbone_hash(directory):
    metadata = read_json(directory / "model.json")
    metadata["regions"]["backbone_sha256"] = "0"
    write_file(directory / "model.json", metadata)


def increment_format_version(directory):
    write_file(directory / "model.json", read_json(directory / "model.json") | {"format": 2})


@pytest.mark.parametrize(
    ("corrupt_model", "message"),
    [
        (truncate_predictor, "corrupt or truncated"),
        (change_backbone_hash, "not the weights"),
        (increment_format_version, "needs a newer zsd"),
    ],
)
def test_corrupt_model_is_rejected(model_directory, tmp_path, corrupt_model, message):
    copy = shutil.copytree(model_directory, tmp_path / "copy")
    corrupt_model(copy)
    with pytest.raises(zsd.InputError, match=message):
        zsd.Detector.load(copy)


def test_drawing_into_input_directory_overwrites_no_image(model_directory, image, capsys):
    image.save("a.JPG")
    write_file(Path("._a.png"), "a resource fork")
    original_bytes = Path("a.JPG").read_bytes()
    arguments = f". --model {model_directory} --classes 'plain cross' --min-score 0 --draw ."
    detections = run_detect(capsys, arguments)
    assert run_detect(capsys, arguments) == detections
    assert Path("a.JPG").read_bytes() == original_bytes
    assert {entry["file_name"] for entry in detections} == {"a.JPG", "a.png"}
    for name in ("a.boxes.jpg", "a.2.boxes.jpg"):
        assert np.abs(np.array(Image.open(name), int) - np.array(image)).max() > 100


def test_coco_results_give_the_pipeline_metric(project, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(project)
    artifacts = Path("artifacts/shapes")
    results_path = tmp_path / "results.json"
    annotations_path = artifacts / "generate/test.json"
    split = Split.load(artifacts / "split")
    files = split.test.select_images(split.test.find_images_with(split.unseen)).image_files
    images = " ".join(str(artifacts / "generate" / file) for file in files)
    classes = ",".join(split.unseen)
    options = f"--model ridge --classes '{classes}' --coco {results_path} --ids {annotations_path}"
    run_detect(capsys, f"{images} {options}")

    row = RowEvaluation.load(artifacts / "dinov2_small/evaluate/ridge/ridge").row
    map50 = zsd.evaluate(annotations_path, results_path, split.unseen)["unseen"]["map50"]
    tolerance = 0.05 if DEFAULT_DEVICE.dtype == torch.float32 else 0.5  # the batches differ
    assert map50 == pytest.approx(row.metrics["zsd_map50"], abs=tolerance)
    assert map50 > 0


@pytest.fixture
def flower_photos(tmp_path, monkeypatch):
    """The input files of docs/detect.md, in a temporary working directory."""
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for name in ("photo.jpg", "photos/1.jpg"):
        Image.fromarray(load_sample_image("flower.jpg")).save(name)
    annotations = {
        "images": [{"id": 1, "file_name": "1.jpg"}],
        "categories": [{"id": 7, "name": "flower"}, {"id": 9, "name": "zebra"}],
        "annotations": [{"image_id": 1, "category_id": 7, "bbox": [170, 85, 280, 285]}],
    }
    write_file(Path("truth.json"), annotations)


@pytest.mark.usefixtures("flower_photos")
def test_documented_commands_detect_a_new_class_with_default_detector():
    for line in "".join(read_code_blocks("docs/detect.md", "sh")).splitlines():
        main(shlex.split(line)[1:])
    assert zsd.evaluate("truth.json", "results.json")["all"]["map50"] == pytest.approx(100)
    assert Path("drawn/1.boxes.jpg").is_file()


@pytest.mark.usefixtures("flower_photos")
def test_documented_program_detects_a_new_class_with_default_detector(capsys):
    exec(read_code_blocks("docs/detect.md", "python")[0], {})
    assert capsys.readouterr().out.startswith("flower [")


@pytest.mark.usefixtures("flower_photos")
def test_default_detector_boxes_only_present_classes_without_slow_imports():
    code = "import sys, zsd.cli; zsd.cli.main(); print(*sys.modules, file=sys.stderr)"
    arguments = ["detect", "photo.jpg", "--json", "--classes", "zebra,bicycle,flowers,person"]
    result = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True
    )
    assert {entry["class"] for entry in json.loads(result.stdout)} == {"flowers"}
    assert not {"transformers", "torchvision", "tokenizers"} & set(result.stderr.split())


def test_default_detector_is_the_one_that_was_measured():
    model_hash = hash_files(sorted(SHIPPED_MODEL_DIRECTORY.iterdir()))
    assert read_json(REPOSITORY_ROOT / "metrics/detector.json")["model_sha256"] == model_hash


def test_default_detector_rejects_vectors():
    with pytest.raises(zsd.InputError, match="the default detector has its own text encoder"):
        zsd.Detector.load(vectors="glove.txt")


def test_shipped_model_is_under_15_megabytes():
    assert sum(path.stat().st_size for path in SHIPPED_MODEL_DIRECTORY.iterdir()) < 15e6
