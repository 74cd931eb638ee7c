"""The GPU check: CUDA tests, then the `step` and `caching` jobs. It needs no data or download."""

import subprocess
import sys

import torch

from zsd.utils.errors import InputError, run_command

_TEST_PATHS = (
    "tests/test_every_method.py",
    "tests/test_end_to_end.py",
    "tests/test_faster_rcnn.py",
    "tests/test_mlc.py",
    "tests/test_proposal_network.py",
)
_COMMANDS = (("pytest", "-q", *_TEST_PATHS), ("benchmarks", "step"), ("benchmarks", "caching"))


def main() -> None:
    """Run every command, also after one has failed, and exit with 1 if any has."""
    if not torch.cuda.is_available():
        raise InputError(f"the GPU check needs a CUDA device; torch {torch.__version__} finds none")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    failed_commands = [
        " ".join(command[:2])
        for command in _COMMANDS
        if subprocess.call([sys.executable, "-m", *command]) != 0
    ]
    if failed_commands:
        sys.exit(f"failed: {', '.join(failed_commands)}")


if __name__ == "__main__":
    run_command(main)
