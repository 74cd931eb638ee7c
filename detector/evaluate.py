"""The `evaluate` stage: write both detectors' metrics on the test images."""

from pathlib import Path
from typing import Any

from torch import Tensor

from detector.config import MODEL_DIRECTORY, read_params
from detector.data import load_annotations
from detector.metrics import ScoredImages, find_min_score
from detector.predictions import list_names, load_predictions
from zsd.config.training import PostprocessConfig
from zsd.engine.reference_model import ReferenceModel
from zsd.evaluation.metrics import round_metrics
from zsd.models.open_vocabulary_directory import OpenVocabularyMetadata
from zsd.structures.annotations import Annotations
from zsd.utils.errors import run_command
from zsd.utils.files import write_record
from zsd.utils.hashing import hash_files
from zsd.utils.schema import split_names

METRICS_PATH = Path("metrics/detector.json")
_REFERENCE_ABSENT_FRACTION = 0.01


def evaluate_detectors() -> None:
    metadata = OpenVocabularyMetadata.load(MODEL_DIRECTORY)
    settings = {
        "default": (metadata.postprocessing, metadata.min_score),
        "owlvit": (ReferenceModel.postprocessing, ReferenceModel.min_score),
    }
    record: dict[str, Any] = {"model_sha256": hash_files(sorted(MODEL_DIRECTORY.iterdir()))}
    for source, annotations in load_annotations("test").items():
        record[source] = {
            "images": annotations.image_count,
            "objects": annotations.drop_ignored_boxes().box_count,
        }
        for model_name, (postprocessing, min_score) in settings.items():
            boxes, scores = load_predictions(model_name, source, len(list_names(annotations)))
            metrics = _measure_detector(annotations, boxes, scores, postprocessing, min_score)
            record[source][model_name] = {"min_score": min_score, **round_metrics(metrics)}
    write_record(METRICS_PATH, record)


def _measure_detector(
    annotations: Annotations,
    boxes: Tensor,
    scores: Tensor,
    postprocessing: PostprocessConfig,
    min_score: float,
) -> dict[str, Any]:
    names = list_names(annotations)
    probes = read_params()["probes"]

    def select_scores(name_list: str) -> Tensor:
        return scores[..., [names.index(name) for name in split_names(name_list)]]

    def compute_recall(name_list: str, class_name: str) -> float:
        """Return the recall of the objects of `class_name` when `name_list` stands for it."""
        class_scores = select_scores(name_list).amax(dim=2, keepdim=True)
        objects = annotations.select_classes([class_name])
        images = ScoredImages(objects, boxes, class_scores, postprocessing)
        return images.compute_operating_point(min_score)["recall"]

    class_scores = scores[..., : len(annotations.classes)]
    images = ScoredImages(annotations, boxes, class_scores, postprocessing)
    reference_score = find_min_score([images], _REFERENCE_ABSENT_FRACTION)
    has_box = select_scores(probes["meaningless"]).amax(dim=1) >= min_score
    object_counts = annotations.drop_ignored_boxes().count_boxes_per_class()
    return {
        **images.compute_map(),
        **images.compute_operating_point(min_score),
        "recall_at_1_percent_absent": images.compute_operating_point(reference_score)["recall"],
        "meaningless_names_with_a_box": 100 * has_box.float().mean().item(),
        "synonym_recall": {
            name_list: {name: compute_recall(name, class_name) for name in (name_list, class_name)}
            for name_list, class_name in probes["synonyms"].items()
            if object_counts[class_name] > 0
        },
    }


if __name__ == "__main__":
    run_command(evaluate_detectors)
