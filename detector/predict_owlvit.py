"""The `predict_owlvit` stage: run the reference detector on the test images."""

from detector.predictions import write_predictions
from zsd.engine.reference_model import WEIGHTS, ReferenceModel
from zsd.models.device import select_device
from zsd.utils.errors import run_command

if __name__ == "__main__":
    run_command(lambda: write_predictions(ReferenceModel(select_device()), "owlvit", WEIGHTS))
