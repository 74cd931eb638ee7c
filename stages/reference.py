"""Evaluate the reference detector."""

from zsd.config.stage_runner import run_stage
from zsd.pipeline.reference import evaluate_reference

if __name__ == "__main__":
    run_stage(evaluate_reference)
