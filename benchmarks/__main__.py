"""Run the jobs named on the command line, by default all, and rewrite their CSV files."""

import pkgutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.results import RESULTS_DIRECTORY, save_results
from benchmarks.timing import Timing
from zsd.utils.errors import require_known, run_command

JOBS = {
    "evaluation": "benchmarks.evaluation:time_evaluation",
    "comparison": "benchmarks.comparison:time_comparison",
    "annotations": "benchmarks.annotations:time_annotations",
    "vectors": "benchmarks.vectors:time_vectors",
    "features": "benchmarks.features:time_features",
    "caching": "benchmarks.caching:time_caching",
    "detection": "benchmarks.detection:time_detection",
    "step": "benchmarks.step:time_step",
    "training": "benchmarks.training:time_training",
    "pipeline": "benchmarks.pipeline:time_pipeline",
    "revision": "benchmarks.revision:time_revision",
    "scale": "benchmarks.scale:measure_scale",
    "memory": "benchmarks.memory:measure_memory",
}
"""Each function takes a temporary directory and yields rows. It is imported when its job runs."""


def main() -> None:
    job_names = sys.argv[1:] or list(JOBS)
    require_known(job_names, JOBS, "job", "benchmarks")
    for job_name in job_names:
        run_job(job_name)


def run_job(job_name: str) -> None:
    """Run the job `job_name`, print each row, and save them all when it has finished."""
    job_function = pkgutil.resolve_name(JOBS[job_name])
    rows = []
    with TemporaryDirectory() as temporary_directory:
        for result in job_function(Path(temporary_directory)):
            row = result.to_row() if isinstance(result, Timing) else result
            print(*(value for value in row.values() if value is not None), sep=" | ", flush=True)
            rows.append(row)
    save_results(job_name, rows, RESULTS_DIRECTORY)


if __name__ == "__main__":
    run_command(main)
