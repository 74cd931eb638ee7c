"""Cache the regions of every image."""

from zsd.config.stage_runner import run_distributed_stage
from zsd.pipeline.features import cache_features

if __name__ == "__main__":
    run_distributed_stage(cache_features, "stages.features")
