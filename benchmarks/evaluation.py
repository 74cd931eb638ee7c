"""The `evaluation` job: zsd and two COCO evaluators on synthetic files, each as a whole process."""

import json
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.synthetic_data import (
    DETECTIONS_PER_IMAGE,
    write_coco_annotations,
    write_coco_results,
)
from benchmarks.timing import Timing, run_python, time_repeated_calls

_IMAGE_COUNTS = (50, 5000)

_ARGUMENTS_BY_INTERFACE = {
    "command line": ["-m", "zsd", "evaluate", "--json"],
    "Python": ["-c", "import json, sys, zsd; print(json.dumps(zsd.evaluate(*sys.argv[1:])))"],
}
_IMPORTS_BY_PEER = {
    "pycocotools": "from pycocotools.coco import COCO; from pycocotools.cocoeval import COCOeval",
    "faster-coco-eval": "from faster_coco_eval import COCO, COCOeval_faster as COCOeval",
}
_PEER_SCRIPT = """
import sys
ground_truth = COCO(sys.argv[1])
evaluator = COCOeval(ground_truth, ground_truth.loadRes(sys.argv[2]), "bbox")
evaluator.evaluate()
evaluator.accumulate()
evaluator.summarize()
print(100 * evaluator.stats[0])
"""


def time_evaluation(temporary_directory: Path) -> Iterator[Timing]:
    """Time each interface of zsd against each peer, and check that they give the same mAP."""
    annotations_path = temporary_directory / "annotations.json"
    results_path = temporary_directory / "results.json"
    for image_count in _IMAGE_COUNTS:
        write_coco_annotations(annotations_path, image_count)
        write_coco_results(results_path, image_count)
        runs_by_interface = {
            interface: _time_zsd(arguments, annotations_path, results_path)
            for interface, arguments in _ARGUMENTS_BY_INTERFACE.items()
        }
        for peer in _IMPORTS_BY_PEER:
            peer_seconds, peer_mean_ap = _time_peer(peer, annotations_path, results_path)
            for interface, (seconds, mean_ap) in runs_by_interface.items():
                if not math.isclose(mean_ap, peer_mean_ap):
                    raise RuntimeError(f"zsd gives mAP {mean_ap}, but {peer} gives {peer_mean_ap}")
                job = f"evaluate {image_count * DETECTIONS_PER_IMAGE} detections ({interface})"
                yield Timing(job, seconds, peer, peer_seconds)


def _time_zsd(
    arguments: list[str], annotations_path: Path, results_path: Path
) -> tuple[float, float]:
    """Return the seconds and the mAP of the interpreter run with `arguments` and both paths."""
    evaluate = partial(run_python, *arguments, annotations_path, results_path)
    seconds, output = time_repeated_calls(evaluate)
    return seconds, json.loads(output)["all"]["map"]


def _time_peer(peer: str, annotations_path: Path, results_path: Path) -> tuple[float, float]:
    """Return the seconds and the mAP of `peer`."""
    script = _IMPORTS_BY_PEER[peer] + _PEER_SCRIPT
    evaluate = partial(run_python, "-c", script, annotations_path, results_path)
    seconds, output = time_repeated_calls(evaluate)
    return seconds, float(output.split()[-1])
