"""Select, train and run one method. Usage: python -m stages.train METHOD"""

import sys

from zsd.config.stage_runner import run_stage
from zsd.pipeline.train import train_method

if __name__ == "__main__":
    run_stage(train_method, sys.argv[1])
