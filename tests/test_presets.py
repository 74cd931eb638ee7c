"""The papers' datasets and presets through every stage, on miniatures of the official archives."""

import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest

from benchmarks.step_inputs import write_untrained_resnet
from tests.builders import (
    create_noise_image,
    format_voc_object,
    read_default_params,
    write_file,
    write_voc_annotations,
)
from tests.projects import (
    TINY_PRESET,
    create_small_params,
    read_csv_rows,
    run_stages_in_process,
    write_params,
)
from zsd.config.loader import parse_project_config
from zsd.structures.class_names import COCO_CLASSES, VOC_CLASSES


def create_image_objects(classes, unseen):
    """Return (class, offset, size) for the objects of 4 images: seen, seen, unseen, and all."""
    seen = [name for name in classes if name not in unseen]
    return [
        [(name, 5 * (index % 9), 40 + index % 7) for index, name in enumerate(names)]
        for names in (seen, seen, unseen, classes)
    ]


def write_voc_release(directory, year, subset):
    release_directory = directory / f"VOCdevkit/VOC{year}"
    (release_directory / "JPEGImages").mkdir(parents=True)
    xml_by_image_id = {}
    unseen = ["car", "dog", "sofa", "train"]
    for index, objects in enumerate(create_image_objects(VOC_CLASSES, unseen)):
        image_id = f"{year}{len(subset)}{index}"
        create_noise_image(int(image_id)).save(release_directory / f"JPEGImages/{image_id}.jpg")
        xml_by_image_id[image_id] = "".join(
            format_voc_object(name, (offset, offset, offset + size, offset + size))
            for name, offset, size in objects
        )
    write_voc_annotations(release_directory, xml_by_image_id)
    for list_name in {subset, subset.removesuffix("val")}:
        list_path = release_directory / f"ImageSets/Main/{list_name}.txt"
        write_file(list_path, "\n".join(xml_by_image_id))


def write_coco_release(directory, unseen):
    """Write the content of each archive to `directory`/ARCHIVE_NAME."""
    categories = [{"id": index + 1, "name": name} for index, name in enumerate(COCO_CLASSES)]
    for subset, first_image_id in (("train", 10), ("val", 20)):
        image_directory = directory / f"coco2014_{subset}/{subset}2014"
        image_directory.mkdir(parents=True)
        images = []
        annotations = []
        image_objects = create_image_objects(COCO_CLASSES, unseen)
        for image_id, objects in enumerate(image_objects, first_image_id):
            file_name = f"COCO_{subset}2014_{image_id:012}.jpg"
            create_noise_image(image_id).save(image_directory / file_name)
            images.append({"id": image_id, "file_name": file_name, "width": 100, "height": 100})
            annotations += [
                {
                    "image_id": image_id,
                    "category_id": COCO_CLASSES.index(name) + 1,
                    "bbox": [offset, offset, size, size],
                }
                for name, offset, size in objects
            ]
        write_file(
            directory / f"coco2014_annotations/annotations/instances_{subset}2014.json",
            {"categories": categories, "images": images, "annotations": annotations},
        )


def write_archives(params, directory, base_url):
    """Write the selected dataset's archives to `directory`, and point `params` at them."""
    dataset = parse_project_config(params).dataset_config
    if dataset.protocol == "coco":
        write_coco_release(directory, dataset.unseen)
    for name in dataset.archives:
        release, _, subset = name.partition("_")
        archive_format = "zip"
        if release.startswith("voc"):
            write_voc_release(directory / name, release.removeprefix("voc"), subset)
            archive_format = "tar"
        archive = Path(shutil.make_archive(directory / name, archive_format, directory / name))
        md5 = hashlib.md5(archive.read_bytes()).hexdigest()
        params["download"][name].update(url=f"{base_url}/{archive.name}", md5=md5)


def write_word_vectors(path, names):
    rng = np.random.default_rng(0)
    lines = [" ".join([name.replace(" ", "_"), *map(str, rng.random(6))]) for name in names]
    write_file(path, "\n".join(lines))


@pytest.fixture
def base_url(tmp_path, monkeypatch):
    """The URL of a local server for `tmp_path`/archives."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "archives")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("dataset", "preset", "method", "is_published"),
    [
        ("voc", "ms_zero_voc", "ms_zero", True),
        ("coco_48_17", "ms_zero_coco", "su", False),  # trains on a base detector's features
        ("coco_65_15", "mlc_coco", "mlc", True),
    ],
)
def test_preset_runs_through_every_stage(
    tmp_path, base_url, tiny_backbone, dataset, preset, method, is_published
):
    default_params = read_default_params()
    params = create_small_params(tiny_backbone)
    params |= {key: default_params[key] for key in ("datasets", "download", "presets")}
    params.update(dataset=dataset, regime="end_to_end", method=method, vectors="words.txt")
    params.update(methods={method: {"steps": 3}}, figures=[method], folds={"count": 0})
    params["train"]["seeds"] = 1
    params["end_to_end"]["preset"] = preset
    preset_config = parse_project_config(params).preset_config
    weights = write_untrained_resnet(preset_config.architecture, tmp_path)
    batch_size = min(2, preset_config.batch)
    params["presets"][preset].update(TINY_PRESET, weights=str(weights), batch=batch_size)
    write_archives(params, tmp_path / "archives", base_url)
    project = tmp_path / "project"
    write_params(project, params)
    write_word_vectors(project / "words.txt", VOC_CLASSES if dataset == "voc" else COCO_CLASSES)

    run_stages_in_process(project)

    rows = read_csv_rows(project / f"metrics/{dataset}/leaderboard.csv")
    runs = [(row["regime"], row["backbone"]) for row in rows]
    assert runs == [("cached", "dinov2_small"), ("end_to_end", preset)]
    assert all(row["zsd_map50"] for row in rows)
    assert f"{method} ({preset})" in (project / f"metrics/{dataset}/losses.csv").read_text()
    paper_tables = (project / "metrics/tables.md").read_text()
    assert (f"{preset} (end_to_end)" in paper_tables) == is_published
