import msgspec
import pytest

from tests.result_projects import evaluate_detector
from zsd.config.tables import MeanConfig
from zsd.evaluation.records import RunRecord
from zsd.reporting.means import write_means


@pytest.fixture(scope="module")
def create_run():
    template = evaluate_detector("ridge", 54)

    def create_record(dataset, backbone, **zsd_map50_by_name):
        rows = {
            name: msgspec.structs.replace(
                template, metrics={"zsd_map50": value}, uses_unlabeled_images="unlabeled" in name
            )
            for name, value in zsd_map50_by_name.items()
        }
        return RunRecord(
            dataset=dataset,
            backbone=backbone,
            architecture=backbone,
            track="label_free",
            regime="cached",
            published_as=dataset,
            methods=rows,
            provenance={},
        )

    return create_record


def render_page(directory, runs):
    write_means(directory / "means.md", {"splits": MeanConfig(["a", "b"])}, runs)
    return (directory / "means.md").read_text("utf-8")


def test_rows_are_ranked_by_their_mean_and_unlabeled_rows_apart(create_run, tmp_path):
    runs = [
        create_run("a", "vit", first=60, second=50, only_here=99, unlabeled=90),
        create_run("b", "vit", first=10, second=40, unlabeled=80),
        create_run("other", "vit", first=99, second=0),
    ]
    lines = [line for line in render_page(tmp_path, runs).splitlines() if line.startswith("| ")]
    assert [line.split(" | ")[:2] for line in lines] == [
        ["| method", "ZSD mAP50"],
        ["| second", "45.0 (50.0, 40.0)"],
        ["| first", "35.0 (60.0, 10.0)"],
        ["| with unlabeled images", "ZSD mAP50"],
        ["| unlabeled", "85.0 (90.0, 80.0)"],
    ]
    assert lines[1].endswith("| n/a (n/a, n/a) |")


def test_backbones_are_not_averaged_together(create_run, tmp_path):
    runs = [create_run("a", "vit", first=60), create_run("b", "resnet", first=10)]
    page = render_page(tmp_path, runs)
    assert "vit has no current row on b." in page
    assert "resnet has no current row on a." in page
    assert "first" not in page
