"""The `predict` stage: run the built model on the test images."""

from detector.config import MODEL_DIRECTORY, enable_project_cache
from detector.predictions import write_predictions
from zsd.engine.open_vocabulary_model import OpenVocabularyModel
from zsd.models.device import select_device
from zsd.utils.errors import run_command
from zsd.utils.hashing import hash_files


def predict_test_images() -> None:
    model = OpenVocabularyModel(MODEL_DIRECTORY, select_device())
    enable_project_cache(model.backbone)
    write_predictions(model, "default", hash_files(sorted(MODEL_DIRECTORY.iterdir())))


if __name__ == "__main__":
    run_command(predict_test_images)
