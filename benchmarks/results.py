"""Saving a job's rows, with the versions and the hardware that measured them."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import torch

import zsd
from zsd.models.device import select_device
from zsd.reporting.tables import write_csv
from zsd.utils.files import read_record, write_record

RESULTS_DIRECTORY = Path("benchmarks/results")
_PROVENANCE_FILENAME = "provenance.json"


def save_results(job_name: str, rows: Iterable[Mapping[str, object]], directory: Path) -> None:
    """Replace the CSV file of `job_name` in `directory`, and its entry in provenance.json."""
    write_csv(directory / f"{job_name}.csv", rows)
    path = directory / _PROVENANCE_FILENAME
    entries_by_job = read_record(path)["jobs"] if path.exists() else {}
    entries_by_job[job_name] = _describe_environment()
    write_record(path, {"jobs": entries_by_job})


def _describe_environment() -> dict[str, object]:
    compute_device = select_device()
    is_cuda = compute_device.device.type == "cuda"
    return {
        "zsd": zsd.__version__,
        "torch": str(torch.__version__),
        "cpu": torch.cpu.get_capabilities()["cpu_name"],
        "gpu": torch.cuda.get_device_name() if is_cuda else None,
        "threads": torch.get_num_threads(),
        "device": compute_device.description,
    }
