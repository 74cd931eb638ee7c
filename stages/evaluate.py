"""Score one method's detections. Usage: python -m stages.evaluate METHOD"""

import sys

from zsd.config.stage_runner import run_stage
from zsd.pipeline.evaluate import evaluate_method

if __name__ == "__main__":
    run_stage(evaluate_method, sys.argv[1])
