"""Build and audit the zero-shot split."""

from zsd.config.stage_runner import run_stage
from zsd.pipeline.split import split_dataset

if __name__ == "__main__":
    run_stage(split_dataset)
