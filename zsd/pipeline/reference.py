"""The `reference` stage: evaluate OWL-ViT, if the backbone's track shows it."""

from dataclasses import replace

from zsd.config.project import ProjectConfig
from zsd.config.stage_runner import create_empty_outputs
from zsd.data.image_dataset import ImageDataset
from zsd.data.manifest import Manifest
from zsd.evaluation.evaluator import Evaluator
from zsd.evaluation.protocol import EvaluationProtocol
from zsd.structures.split import Split


def evaluate_reference(config: ProjectConfig) -> None:
    paths = config.paths
    if not config.has_reference_row:
        create_empty_outputs(paths.reference_evaluation)
        return

    from zsd.engine.reference_inference import predict_with_owlvit  # imports torch

    split = Split.load(paths.split)
    setting_names = config.reference.settings
    test = split.test.select_images(EvaluationProtocol(split, setting_names).compute_image_mask())
    protocol = EvaluationProtocol(replace(split, test=test), setting_names)
    images = ImageDataset.from_manifest(test, Manifest.load(paths.manifest), config.data_directory)
    predictions = predict_with_owlvit(
        config.reference, protocol, images, config.evaluate, paths.work_directory / "reference"
    )
    Evaluator(protocol).evaluate(predictions).save(paths.reference_evaluation)
