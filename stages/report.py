"""Write metrics/summary.json for the selected method."""

from zsd.config.stage_runner import run_stage
from zsd.pipeline.report import write_summary

if __name__ == "__main__":
    run_stage(write_summary)
