"""The `detection` job: the default detector and two peers, from image files to boxes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.peer_detectors import PEER_FACTORIES
from benchmarks.timing import Timing, measure_seconds, run_python
from zsd.config.loader import load_project_config
from zsd.detector import Detector
from zsd.models.device import select_device
from zsd.structures.split import Split

_IMAGE_COUNT = 8
_SINGLE_IMAGE_REPEAT_COUNT = 3


def time_detection(temporary_directory: Path) -> Iterator[Timing]:
    """Time detecting every class of the selected dataset in its last test images."""
    config = load_project_config()
    test = Split.load(config.paths.split).test
    image_paths = [config.data_directory / file for file in test.image_files[-_IMAGE_COUNT:]]
    yield from _time_python_api(image_paths, test.classes, config.dataset)
    yield from _time_command_line(image_paths[:1], test.classes, config.dataset)
    yield from _time_command_line(image_paths, test.classes, config.dataset)


def _time_python_api(image_paths: list[Path], classes: list[str], dataset: str) -> Iterator[Timing]:
    """Time the detectors in this process, excluding model loading and one warmup image."""
    detector = Detector.load()
    peer_detectors = {peer: create(classes) for peer, create in PEER_FACTORIES.items()}
    detector(image_paths[0], classes)
    for detect_boxes in peer_detectors.values():
        detect_boxes(image_paths[0])

    # The detectors alternate, so that a change in the machine's load affects them equally.
    sequential_seconds = 0.0
    seconds_by_peer = dict.fromkeys(peer_detectors, 0.0)
    for path in image_paths:
        sequential_seconds += measure_seconds(partial(detector, path, classes))
        for peer, detect_boxes in peer_detectors.items():
            seconds_by_peer[peer] += measure_seconds(partial(detect_boxes, path))
    batched_seconds = measure_seconds(partial(detector, image_paths, classes))

    device = detector.model.compute_device.description
    for mode, seconds in (("one by one", sequential_seconds), ("together", batched_seconds)):
        job = f"detect in {len(image_paths)} {dataset} images {mode} (Python {device})"
        for peer, peer_seconds in seconds_by_peer.items():
            yield Timing(job, seconds, peer, peer_seconds)


def _time_command_line(
    image_paths: list[Path], classes: list[str], dataset: str
) -> Iterator[Timing]:
    """Time each detector as a whole process."""
    device = select_device().description
    job = f"detect in {len(image_paths)} {dataset} images (command line {device})"
    class_list = ",".join(classes)
    arguments = ["-m", "zsd", "detect", *image_paths, "--classes", class_list]
    repeat_count = _SINGLE_IMAGE_REPEAT_COUNT if len(image_paths) == 1 else 1

    def time_process(*arguments: object) -> float:
        return median(measure_seconds(partial(run_python, *arguments)) for _ in range(repeat_count))

    seconds = time_process(*arguments)
    for peer in PEER_FACTORIES:
        peer_arguments = ["-m", "benchmarks.peer_detectors", peer, class_list, *image_paths]
        yield Timing(job, seconds, peer, time_process(*peer_arguments))
