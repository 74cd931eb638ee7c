"""A method's output on the test set: all that the evaluator needs from its models."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from zsd.config.methods import ScoreCompetition
from zsd.structures.detections import Detections
from zsd.utils.files import Array, load_arrays, read_record, save_arrays, write_record

_RECORD_FILE = "predictions.json"
_NEAREST_CLASSES = "nearest_classes"


@dataclass(frozen=True)
class SeedPredictions:
    """The output of the model that was trained with one seed."""

    detections: dict[str, Detections]  # by class group, from `EvaluationProtocol.run_detector`
    # For hubness: the predicted index into `split.unseen` of each object in
    # `match_proposals(split.test.select_classes(split.unseen), proposals)`.
    nearest_classes: Array | None = None


@dataclass(frozen=True)
class Predictions:
    """The output of each seed's model, and the fields that describe their leaderboard row."""

    method: str
    vectors: str  # the embedding types that were used, joined by "+"
    uses_unseen_vectors: bool
    settings: dict[str, Any]
    seeds: list[SeedPredictions]
    score_competition: ScoreCompetition | None = None  # unknown for another codebase
    uses_unlabeled_images: bool = False

    def save(self, directory: Path) -> None:
        """Write predictions.json to `directory`, and a file for each seed and class group."""
        seed_records = []
        for seed_index, seed in enumerate(self.seeds):
            for class_group, detections in seed.detections.items():
                detections.save(_get_seed_path(directory, seed_index, class_group))
            if seed.nearest_classes is not None:
                path = _get_seed_path(directory, seed_index, _NEAREST_CLASSES)
                save_arrays(path, {_NEAREST_CLASSES: seed.nearest_classes}, {})
            seed_records.append(
                {
                    "class_groups": list(seed.detections),
                    "has_nearest_classes": seed.nearest_classes is not None,
                }
            )
        record = {
            "method": self.method,
            "vectors": self.vectors,
            "uses_unseen_vectors": self.uses_unseen_vectors,
            "settings": self.settings,
            "seeds": seed_records,
            "score_competition": self.score_competition,
            "uses_unlabeled_images": self.uses_unlabeled_images,
        }
        write_record(directory / _RECORD_FILE, record)

    @classmethod
    def load(cls, directory: Path) -> Self:
        record = read_record(directory / _RECORD_FILE)
        seeds = [
            _load_seed(directory, seed_index, seed_record)
            for seed_index, seed_record in enumerate(record["seeds"])
        ]
        return cls(
            method=record["method"],
            vectors=record["vectors"],
            uses_unseen_vectors=record["uses_unseen_vectors"],
            settings=record["settings"],
            seeds=seeds,
            score_competition=record["score_competition"],
            uses_unlabeled_images=record.get("uses_unlabeled_images", False),
        )


def _load_seed(directory: Path, seed_index: int, seed_record: dict[str, Any]) -> SeedPredictions:
    detections = {
        class_group: Detections.load(_get_seed_path(directory, seed_index, class_group))
        for class_group in seed_record["class_groups"]
    }
    if not seed_record["has_nearest_classes"]:
        return SeedPredictions(detections)
    arrays, _ = load_arrays(_get_seed_path(directory, seed_index, _NEAREST_CLASSES))
    return SeedPredictions(detections, arrays[_NEAREST_CLASSES])


def _get_seed_path(directory: Path, seed_index: int, content_name: str) -> Path:
    return directory / f"seed{seed_index}_{content_name}.safetensors"
