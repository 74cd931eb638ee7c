"""Write the backbone's result record and plots."""

from zsd.config.stage_runner import run_stage
from zsd.pipeline.collect import collect_results

if __name__ == "__main__":
    run_stage(collect_results)
