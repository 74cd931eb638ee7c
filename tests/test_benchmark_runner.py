"""The parts of `python -m benchmarks` that decide what is timed and saved. Nothing is timed."""

import zsd
from benchmarks.project_copy import ProjectCopy
from benchmarks.results import save_results
from benchmarks.revision import _copy_working_tree
from benchmarks.timing import Timing
from zsd.utils.files import read_record


def test_a_job_replaces_its_own_rows_only(tmp_path):
    save_results("step", [Timing("renamed", 1).to_row()], tmp_path)
    save_results("vectors", [Timing("words", 1).to_row()], tmp_path)
    save_results("step", [Timing("small", 2, "torchvision", 3).to_row()], tmp_path)

    assert (tmp_path / "step.csv").read_text().splitlines()[1:] == ["small,2.0,torchvision,3.0,1.5"]
    assert (tmp_path / "vectors.csv").read_text().splitlines()[1:] == ["words,1.0,,,"]
    entries_by_job = read_record(tmp_path / "provenance.json")["jobs"]
    assert {job: entry["zsd"] for job, entry in entries_by_job.items()} == {
        "step": zsd.__version__,
        "vectors": zsd.__version__,
    }


def test_revision_job_times_edited_code_with_the_committed_params(tmp_path, monkeypatch):
    project = ProjectCopy(tmp_path / "project")
    project.directory.mkdir()
    monkeypatch.chdir(project.directory)
    params_path = project.directory / "params.yaml"
    source_path = project.directory / "module.py"
    params_path.write_text("dataset: shapes\n")
    source_path.write_text("# committed\n")
    project.run_git("init", "--quiet")
    project.run_git("add", "--all")
    project.run_git("commit", "--quiet", "--message", "Add the files")
    params_path.write_text("dataset: voc07_val\n")
    source_path.write_text("# edited\n")

    copy = _copy_working_tree(tmp_path / "copy")

    assert (copy.directory / "params.yaml").read_text() == "dataset: shapes\n"
    assert (copy.directory / "module.py").read_text() == "# edited\n"
