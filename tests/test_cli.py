"""The command line itself. Each subcommand has its own test module."""

import subprocess
import sys

from tests.builders import REPOSITORY_ROOT


def test_help_does_not_import_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "zsd", "-h"]
    process = subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, text=True)
    assert process.returncode == 0
    assert "zsd.cli" in process.stderr
    assert "numpy" not in process.stderr
