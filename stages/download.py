"""Fetch the missing raw data, and hash the inputs that DVC cannot see."""

from zsd.config.stage_runner import run_stage
from zsd.pipeline.download import download_inputs

if __name__ == "__main__":
    run_stage(download_inputs)
