"""Train the class-agnostic proposal network."""

from zsd.config.stage_runner import run_distributed_stage
from zsd.pipeline.propose import train_proposals

if __name__ == "__main__":
    run_distributed_stage(train_proposals, "stages.propose")
