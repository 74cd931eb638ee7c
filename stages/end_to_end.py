"""Train the selected method on a Faster R-CNN."""

from zsd.config.stage_runner import run_distributed_stage
from zsd.pipeline.end_to_end import train_end_to_end

if __name__ == "__main__":
    run_distributed_stage(train_end_to_end, "stages.end_to_end")
