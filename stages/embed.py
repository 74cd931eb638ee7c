"""Compute the class vectors."""

from zsd.config.stage_runner import run_stage
from zsd.pipeline.embed import embed_classes

if __name__ == "__main__":
    run_stage(embed_classes)
