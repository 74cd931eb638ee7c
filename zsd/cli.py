"""The `zsd` command. A subcommand's module is imported only when it runs."""

import argparse
import io
import json
import math
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from zsd import __version__
from zsd.utils.errors import run_command

_DATASET_HELP = "a dataset directory, a COCO JSON file, a VOC image list or a YOLO data.yaml"


def main(argv: Sequence[str] | None = None) -> None:
    args = _create_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # the console's encoding may lack a character
        sys.stdout.reconfigure(errors="backslashreplace")

    def run_subcommand() -> None:
        module_name = args.command.replace("-", "_")
        output = import_module(f"zsd.commands.{module_name}").run(args)
        print(json.dumps(output.json_value, indent=2) if args.json else output.text)

    run_command(run_subcommand)


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("zsd", description="Zero-shot object detection toolkit.")
    parser.add_argument("--version", action="version", version=f"zsd {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    subcommands = {
        "detect": ("find objects of any classes in images", _add_detect_arguments),
        "init": ("create a project that runs the benchmark", _add_init_arguments),
        "inspect": ("count a dataset's boxes and find its problems", _add_inspect_arguments),
        "embed": ("print the vectors and neighbors of class names", _add_embed_arguments),
        "evaluate": ("score detections against a dataset", _add_evaluate_arguments),
        "compare": ("print the paired difference between two rows", _add_compare_arguments),
        "table": ("print a leaderboard or a paper's table as LaTeX", _add_table_arguments),
        "reproduce": ("run the benchmark's tables in turn, or resume", _add_reproduce_arguments),
        "install-gensim": ("build gensim, which reads binary word vectors", lambda parser: None),
    }
    for name, (description, add_arguments) in subcommands.items():
        subparser = subparsers.add_parser(name, help=description)
        add_arguments(subparser)
        subparser.add_argument("--json", action="store_true", help="print only JSON")
    return parser


def _add_detect_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGE_OR_DIRECTORY")
    parser.add_argument("--classes", type=_parse_names, required=True, metavar="A,B")
    parser.add_argument(
        "--model",
        help="a model directory, a method trained here, or owlvit (default: the one in zsd)",
    )
    parser.add_argument(
        "--vectors", action="append", default=[], help="[TYPE=]SOURCE of new classes' vectors"
    )
    parser.add_argument(
        "--min-score", type=_parse_score, metavar="S", help="from 0 to 1 (default: the model's)"
    )
    parser.add_argument(
        "--draw", type=Path, metavar="DIR", help="write NAME.boxes.jpg for each image"
    )
    parser.add_argument("--coco", type=Path, metavar="FILE", help="write COCO results")
    parser.add_argument(
        "--ids", type=Path, metavar="DATASET", help="whose image and category ids --coco uses"
    )
    _add_subset_argument(parser)


def _add_init_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")


def _add_inspect_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", type=Path, help=_DATASET_HELP)
    parser.add_argument(
        "--images", type=Path, metavar="DIR", help="the image directory of a COCO or VOC dataset"
    )
    parser.add_argument(
        "--unseen", type=_parse_names, metavar="A,B", help="show what this split leaves to train on"
    )
    parser.add_argument("--subset", help="such as train, val or test (default: all)")


def _add_embed_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("vectors", help="a file, `sentence`, or a name such as voc-glove")
    parser.add_argument("--classes", type=_parse_names, required=True, metavar="A,B")


def _add_evaluate_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", type=Path, help=_DATASET_HELP)
    parser.add_argument("detections", help="a COCO results file or a directory of VOC results")
    parser.add_argument("--unseen", type=_parse_names, default=[], metavar="A,B")
    parser.add_argument(
        "--ap",
        choices=["voc07", "voc", "coco"],
        help="11-point, all-point or COCO's AP (default: voc07 for VOC, else coco)",
    )
    parser.add_argument(
        "--category-offset",
        type=int,
        metavar="N",
        help="subtract N from each category id of the detections (1 for Ultralytics)",
    )
    _add_subset_argument(parser)


def _add_compare_arguments(parser: argparse.ArgumentParser) -> None:
    row_help = "NAME, BACKBONE/NAME, end_to_end/PRESET/NAME or external/NAME"
    parser.add_argument("first_row", metavar="A", help=row_help)
    parser.add_argument("second_row", metavar="B", help="the row to subtract from A")
    parser.add_argument("--dataset", help="an entry in params.yaml (default: the selected one)")


def _add_table_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "table",
        nargs="?",
        default="leaderboard",
        help="leaderboard (default), variants, unlabeled, references, or a paper's table such as "
        "mlc_1_48_17",
    )
    parser.add_argument("--dataset", help="an entry in params.yaml (default: the selected one)")
    parser.add_argument(
        "--run", help="BACKBONE, end_to_end/PRESET or external (default: the selected backbone)"
    )
    parser.add_argument("--columns", metavar="A,B", help="the columns after the row's name")
    parser.add_argument(
        "--intervals", action="store_true", help="add 95%% intervals to a leaderboard's cells"
    )


def _add_reproduce_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tables", nargs="*", metavar="TABLE", help="entries under `tables` (default: all)"
    )
    parser.add_argument("--dry-run", action="store_true", help="only print the commands")


def _add_subset_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--subset", help="such as train, val or test (default: val; for VOC, the images' own)"
    )


def _parse_names(text: str) -> list[str]:
    from zsd.utils.schema import split_names  # `zsd --help` does not need msgspec

    names = split_names(text)
    if not names:
        raise argparse.ArgumentTypeError("name at least one class")
    return names


def _parse_score(text: str) -> float:
    try:
        score = float(text)
    except ValueError:
        score = math.nan
    if not 0 <= score <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1")
    return score
