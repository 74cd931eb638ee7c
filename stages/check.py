"""Validate params.yaml, and resolve it for the other stages."""

from zsd.config.stage_runner import run_stage
from zsd.pipeline.check import check_params

if __name__ == "__main__":
    run_stage(check_params)
