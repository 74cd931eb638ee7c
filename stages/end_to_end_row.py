"""Calibrate and evaluate the trained Faster R-CNN."""

from zsd.config.stage_runner import run_stage
from zsd.pipeline.end_to_end_row import evaluate_end_to_end

if __name__ == "__main__":
    run_stage(evaluate_end_to_end)
