"""SigLIP and OWL-ViT, with tiny random weights, against the transformers library."""

import json
import shutil
from dataclasses import replace
from string import ascii_lowercase

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer

import zsd
from tests.builders import create_annotations, create_noise_image, read_default_params, write_file
from tests.pretrained import TRANSFORMER_CONFIG, VISION_CONFIG
from tests.toy import CPU, DEFAULT_DEVICE
from zsd.cli import main
from zsd.config.loader import parse_project_config
from zsd.config.reference import ReferenceConfig
from zsd.config.regions import BackboneConfig, FeatureConfig, ProposalConfig
from zsd.config.training import PostprocessConfig
from zsd.data.image_dataset import ImageDataset, LazyImage
from zsd.data.manifest import Manifest
from zsd.embeddings.sources import embed_names
from zsd.engine import reference_inference, reference_model
from zsd.evaluation.protocol import EvaluationProtocol
from zsd.evaluation.row_evaluation import RowEvaluation
from zsd.models.backbone import FeatureMapSource, FrozenBackbone
from zsd.models.feature_pyramid import PyramidLayout
from zsd.models.frozen_extractor import FrozenBackboneExtractor
from zsd.models.proposal_network import ProposalNetwork
from zsd.pipeline.reference import evaluate_reference
from zsd.structures.split import Split
from zsd.utils.hashing import hash_file


@pytest.fixture(scope="module")
def siglip_model(siglip_directory):
    return transformers.SiglipModel.from_pretrained(siglip_directory).requires_grad_(False)


@pytest.fixture(scope="module")
def owlvit_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("owlvit")
    word_endings = [f"{letter}</w>" for letter in ascii_lowercase]
    tokens = ["!", *ascii_lowercase, *word_endings, "<|startoftext|>", "<|endoftext|>"]
    write_file(directory / "vocab.json", {token: index for index, token in enumerate(tokens)})
    write_file(directory / "merges.txt", "#version: 0.2\n")
    tokenizer = transformers.CLIPTokenizer.from_pretrained(
        directory, pad_token="!", model_max_length=16
    )
    image_processor = transformers.OwlViTImageProcessor(size={"height": 32, "width": 32})
    transformers.OwlViTProcessor(image_processor, tokenizer).save_pretrained(directory)
    config = transformers.OwlViTConfig(
        text_config=TRANSFORMER_CONFIG | {"vocab_size": len(tokens)},
        vision_config=VISION_CONFIG,
        projection_dim=32,
    )
    torch.manual_seed(0)
    model = transformers.OwlViTForObjectDetection(config).requires_grad_(False)
    for parameter in (*model.box_head.parameters(), *model.class_head.parameters()):
        parameter.normal_(0, 0.1)
    model.save_pretrained(directory)
    return directory


def create_split(test_annotations, seen):
    train = test_annotations.select_classes(seen)
    return Split(train, test_annotations, test_annotations.select_classes([]), "voc")


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 0.03)])
def test_siglip_encoder_applies_pooling_head_to_each_token(
    siglip_directory, siglip_model, dtype, tolerance
):
    image = create_noise_image(0).resize((48, 48))
    pixels = torch.tensor(np.array(image)).permute(2, 0, 1)[None] / 127.5 - 1
    tokens = siglip_model.vision_model(pixels, interpolate_pos_encoding=True).last_hidden_state
    expected = siglip_model.vision_model.head(tokens.transpose(0, 1)).view(1, 6, 6, 32)

    config = BackboneConfig("siglip", str(siglip_directory), 48, "open_vocabulary")
    (feature_maps,) = FrozenBackbone(config, replace(DEFAULT_DEVICE, dtype=dtype))([image])
    actual = feature_maps.region_maps[-1].cpu()
    assert (actual - expected).norm() / expected.norm() < tolerance


def test_siglip_text_encoder_pads_and_truncates_to_sequence_length(siglip_directory, siglip_model):
    expected = siglip_model.text_model(torch.tensor([[2, 3, 1, 1], [0, 0, 0, 0]])).pooler_output
    names = ["diningtable", "a phrase of more than four tokens"]
    actual = embed_names(f"siglip:{siglip_directory}", names).vectors
    assert actual == pytest.approx(torch.nn.functional.normalize(expected).numpy(), abs=1e-6)


def test_siglip_text_encoder_lowercases_and_keeps_the_tokenizer_padding(
    siglip_directory, siglip_model, tmp_path
):
    directory = shutil.copytree(siglip_directory, tmp_path / "siglip2")
    tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
    tokenizer.enable_padding(pad_id=0)
    tokenizer.save(str(directory / "tokenizer.json"))
    expected = siglip_model.text_model(torch.tensor([[3, 0, 0, 0]])).pooler_output
    actual = embed_names(f"siglip:{directory}", ["TABLE"]).vectors
    assert actual == pytest.approx(torch.nn.functional.normalize(expected).numpy(), abs=1e-6)


def test_locator_gives_boxes_and_main_encoder_gives_features(siglip_directory, tiny_backbone):
    locator_config = BackboneConfig("dinov2", str(tiny_backbone), 56, "label_free")
    siglip_config = BackboneConfig(
        "siglip", str(siglip_directory), 32, "open_vocabulary", proposal_layers=[1]
    )
    network = ProposalNetwork(
        PyramidLayout([32], [14]), ProposalConfig(per_image=5, channels=8)
    ).eval()

    def extract_regions(backbone_config):
        source = FeatureMapSource(FrozenBackbone(backbone_config, CPU))
        extractor = FrozenBackboneExtractor(source, network, FeatureConfig())
        image = LazyImage.from_image(create_noise_image(0))
        (regions,) = extractor.extract_regions([image], [torch.tensor([[0.0, 0, 0.5, 1]])])
        return regions

    combined = extract_regions(replace(siglip_config, locator=locator_config))
    assert torch.allclose(combined.boxes, extract_regions(locator_config).boxes)
    expected_features = extract_regions(siglip_config).ground_truth_features
    assert torch.allclose(combined.ground_truth_features, expected_features)


def test_owlvit_detections_match_library(owlvit_directory, tmp_path, monkeypatch):
    fp32_device = replace(DEFAULT_DEVICE, dtype=torch.float32)
    monkeypatch.setattr(reference_inference, "select_device", lambda: fp32_device)
    boxes = [(0, 0, 5, 5, 50, 50), (2, 1, 5, 5, 50, 50)]  # only the last image has an unseen object
    annotations = create_annotations(["ox", "cat", "emu"], boxes)
    predictions = reference_inference.predict_with_owlvit(
        ReferenceConfig(str(owlvit_directory), prompt="a", tracks=[]),
        EvaluationProtocol(create_split(annotations, seen=["ox"]), ["zsd"]),
        ImageDataset(annotations, ["hash0", "hash1", "hash2"], create_noise_image),
        PostprocessConfig(per_image=1),
        tmp_path / "work",
    )
    actual = predictions.seeds[0].detections["unseen"]

    processor = transformers.OwlViTProcessor.from_pretrained(owlvit_directory)
    model = transformers.OwlViTForObjectDetection.from_pretrained(owlvit_directory)
    outputs = model(**processor(create_noise_image(2), ["a cat", "a emu"], return_tensors="pt"))
    (expected,) = processor.post_process_grounded_object_detection(outputs, 0, [(100, 100)])
    best_index = expected["scores"].argmax()
    x1, y1, x2, y2 = expected["boxes"][best_index].clamp(0, 100).tolist()
    assert actual.image_indices.tolist() == [2]
    assert actual.labels.item() == 1 + expected["labels"][best_index].item()  # after the seen class
    assert actual.scores.item() == pytest.approx(expected["scores"][best_index].item(), abs=1e-3)
    assert actual.boxes_xywh[0] == pytest.approx([x1, y1, x2 - x1, y2 - y1], abs=0.1)


@pytest.fixture
def tiny_reference_model(owlvit_directory, monkeypatch, tmp_path):
    """Make the model name "owlvit" load the tiny weights in fp32, outside any project."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(reference_model, "WEIGHTS", str(owlvit_directory))
    fp32_device = replace(DEFAULT_DEVICE, dtype=torch.float32)
    monkeypatch.setattr("zsd.detector.select_device", lambda: fp32_device)


@pytest.mark.usefixtures("tiny_reference_model")
def test_owlvit_command_matches_library(owlvit_directory, capsys):
    image = create_noise_image(0).resize((150, 90))
    image.save("a.png")
    main(["detect", "a.png", "--model=owlvit", "--classes=ox,OX,sofa", "--min-score=0", "--json"])
    detections = json.loads(capsys.readouterr().out)

    processor = transformers.OwlViTProcessor.from_pretrained(owlvit_directory)
    model = transformers.OwlViTForObjectDetection.from_pretrained(owlvit_directory)
    outputs = model(
        **processor(image, ["a photo of a ox", "a photo of a couch"], return_tensors="pt")
    )
    (expected,) = processor.post_process_grounded_object_detection(outputs, 0, [(90, 150)])
    best_index = expected["scores"].argmax()
    x1, y1, x2, y2 = np.clip(expected["boxes"][best_index].tolist(), 0, [150, 90, 150, 90])
    assert detections[0]["class"] == ["ox", "sofa"][expected["labels"][best_index]]
    assert detections[0]["score"] == pytest.approx(expected["scores"].max().item(), abs=1e-3)
    assert detections[0]["bbox"] == pytest.approx([x1, y1, x2 - x1, y2 - y1], abs=0.1)
    assert {entry["class"] for entry in detections} == {"ox", "sofa"}


@pytest.mark.usefixtures("tiny_reference_model")
def test_owlvit_scores_a_class_independently_of_the_other_names():
    detector = zsd.Detector.load("owlvit")
    (alone,) = detector(create_noise_image(0), ["ox"])
    (together,) = detector(create_noise_image(0), ["a much longer name", "ox"])
    assert len(alone["scores"]) > 0
    torch.testing.assert_close(together["scores"][together["labels"] == 1], alone["scores"])


def test_owlvit_rejects_vectors():
    with pytest.raises(zsd.InputError, match="owlvit has its own text encoder"):
        zsd.Detector.load("owlvit", "glove.txt")


def test_reference_row_loads_only_images_of_its_settings(owlvit_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data_directory = tmp_path / "data"
    data_directory.mkdir()
    monkeypatch.setenv("ZSD_DATA", str(data_directory))
    config = parse_project_config(read_default_params() | {"dataset": "voc07_val"})
    tracks = [config.backbone_config.track]
    reference = ReferenceConfig(str(owlvit_directory), "a", tracks, settings=["zsd"])
    config = replace(config, reference=reference)
    annotations = create_annotations(["ox", "cat"], [(0, 0, 5, 5, 50, 50), (1, 1, 0, 0, 99, 99)])
    create_split(annotations, seen=["ox"]).save(config.paths.split)
    image_path = data_directory / "2.jpg"  # 1.jpg, which has the seen object, does not exist
    create_noise_image(0).save(image_path)
    Manifest({}, {"2.jpg": (hash_file(image_path), 100, 100)}).save(config.paths.manifest)

    evaluate_reference(config)
    metrics = RowEvaluation.load(config.paths.reference_evaluation).row.metrics
    assert {name.split("_")[0] for name in metrics} == {"zsd"}
