"""Evaluate another codebase's results. Usage: python -m stages.external NAME"""

import sys

from zsd.config.stage_runner import run_stage
from zsd.pipeline.external import evaluate_external_results

if __name__ == "__main__":
    run_stage(evaluate_external_results, sys.argv[1])
