"""Cache the validation regions of each fold of held-out seen classes."""

from zsd.config.stage_runner import run_stage
from zsd.pipeline.folds import cache_folds

if __name__ == "__main__":
    run_stage(cache_folds)
