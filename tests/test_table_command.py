"""`zsd table`, LaTeX escaping, and the command that reproduces each paper's table."""

import re
import shlex

import pytest
import yaml

from tests.builders import REPOSITORY_ROOT, read_default_params
from tests.result_projects import run_for_error, run_for_json, write_params, write_results_project
from zsd.cli import main
from zsd.evaluation.records import CurrentResults
from zsd.reporting.latex import TableColumn, escape_latex, format_latex_table
from zsd.reporting.paper_tables import format_reproduction_command, write_paper_tables
from zsd.reporting.published import load_published_results
from zsd.reporting.table_export import list_table_names

PUBLISHED_TABLES = load_published_results().tables


@pytest.fixture
def results_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_results_project()


def read_table_lines(capsys, *arguments):
    """Run `zsd table`, and return the lines that are not comments."""
    main(["table", *arguments])
    return [line for line in capsys.readouterr().out.splitlines() if not line.startswith("%")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a_b & 5% #1 $x$", r"a\_b \& 5\% \#1 \$x\$"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("~^<|>", r"\textasciitilde{}\textasciicircum{}\textless{}\textbar{}\textgreater{}"),
        ("[1]*", "{[}1{]}{*}"),
        ("a---b\n\nc", "a-{}-{}-b c"),
        ("su † 1 ± 2", r"su $\dagger$ 1 $\pm$ 2"),
    ],
)
def test_escape_latex(text, expected):
    assert escape_latex(text) == expected


def test_line_break_does_not_end_latex_comment():
    latex = format_latex_table([TableColumn("a", ["b"])], ["first\nsecond"])
    assert latex.splitlines()[0] == "% first second"


def test_leaderboard_has_ranked_rows_and_selected_columns(capsys, results_project):
    assert read_table_lines(capsys, "--columns", "zsd_recall50, vectors,gzsd_seen_recall50") == [
        r"\begin{tabular}{lrlr}",
        r"\toprule",
        r"method & ZSD recall & vectors & gzsd\_seen\_recall50 \\",
        r"\midrule",
        r"ms\_zero & 65.0 & glove & 65.0 \\",
        r"ridge & 45.0 & glove & 45.0 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


@pytest.mark.parametrize(
    ("arguments", "first_row"),
    [
        ("variants --columns zsd_recall50", r"ms\_zero\_max & 25.0"),
        ("references --intervals --columns zsd_map50", r"owl\_vit & 100.0 (100.0 to 100.0)"),
        ("--run external --columns gzsd_hm_map50", "theirs & n/a"),
        ("ms_zero_1 --columns unseen", r"ms\_zero & 63.6 (62.15)"),
        ("ms_zero_2 --run end_to_end/ms_zero_voc --columns dog", "devise & 45.5 (81.51)"),
    ],
)
def test_table_selects_rows_of_named_table_and_run(capsys, results_project, arguments, first_row):
    assert read_table_lines(capsys, *arguments.split())[4] == first_row + r" \\"


def test_table_omits_stale_rows(capsys, results_project):
    methods = read_default_params()["methods"] | {"ridge": {"alpha": 7.0}}
    write_params(methods=methods)
    latex = run_for_json(capsys, "table")["latex"]
    assert r"ms\_zero &" in latex
    assert "ridge" not in latex


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("leaderbord", "Available tables: leaderboard, variants, unlabeled, references,"),
        ("--columns map", "unknown column 'map'. Available columns: vectors, seeds, zsd_map50,"),
        ("--columns ,", "unknown column ','"),
        ("ms_zero_1 --columns sen", "Available columns: seen, unseen, mix, differs in."),
        ("variants --run resnet50", "Available runs: dinov2_small."),
        ("ms_zero_1 --dataset shapes", "Pass --dataset with one of: voc."),
        ("mlc_1_48_17", "No other dataset has one."),
        ("ms_zero_1 --intervals", "--intervals applies only to"),
    ],
)
def test_table_lists_available_choices(capsys, results_project, arguments, message):
    assert message in run_for_error(capsys, "table", *arguments.split())


def test_table_names_are_unique():
    assert len(set(list_table_names())) == len(list_table_names())


@pytest.mark.parametrize("published", PUBLISHED_TABLES, ids=lambda published: published.name)
def test_reproduction_command_names_existing_params_and_stage(published):
    params = read_default_params()
    stages = yaml.safe_load((REPOSITORY_ROOT / "dvc.yaml").read_text())["stages"]
    choices_by_param = {
        "dataset": params["datasets"],
        "regime": ["cached", "end_to_end"],
        "end_to_end.preset": params["presets"],
        "method": params["methods"] | params["variants"],
    }
    command = format_reproduction_command(published)
    assert re.search(r"dvc exp run (\S+)", command)[1] in stages
    overrides = re.findall(r"-S ([\w.]+)=([$\w]+)", command)
    assert len(overrides) == command.count("-S ") >= 3
    for name, value in overrides:
        if value == "$method":
            values = re.search("for method in (.*?);", command)[1].split()
        else:
            values = [value]
        assert set(values) <= set(choices_by_param[name])


def test_reproduction_command_ends_by_printing_its_table(capsys, results_project):
    _, table_command = format_reproduction_command(PUBLISHED_TABLES[0]).split(" && zsd ")
    result = run_for_json(capsys, *shlex.split(table_command))
    assert result["run"] == "end_to_end/ms_zero_voc"
    assert "% No current result for: conse, hre," in result["latex"]


def test_paper_tables_page_has_command_of_each_table(tmp_path):
    write_paper_tables(tmp_path / "tables.md", CurrentResults([], []))
    page = (tmp_path / "tables.md").read_text(encoding="utf-8")
    expected = [format_reproduction_command(published) for published in PUBLISHED_TABLES]
    assert re.findall("```sh\n(.*)\n```", page) == expected
