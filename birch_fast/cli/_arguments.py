"""The command's flags."""

import argparse
import csv
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from .._parameters import FLAG_HELP, Parameters
from .._runtime.config import __version__


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


def _value(text: str) -> Any:
    """A number, a list of them, None or a word. `Parameters` judges whether it fits."""
    if "," in text:
        return [_value(part) for part in text.split(",")]
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            pass
    return {"none": None, "true": True}.get(text.lower(), text.lower())


def _names(text: str) -> list[str]:
    return next(csv.reader([text], skipinitialspace=True), [])


def _add_input_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help=".npy, .csv, .tsv, .gz, .parquet or a folder of Parquet parts",
    )
    add = parser.add_argument_group("reading the input").add_argument
    add("--columns", type=_names, metavar="A,B", help="the columns to use (default: the numbers)")
    add("--skip-bad-rows", action="store_true", help="give no label to a row with a bad cell")
    add(
        "--decimal-comma",
        action=argparse.BooleanOptionalAction,
        help="whether 1,5 is one and a half (default: from the file)",
    )
    add("--separator", metavar="CHAR", help="between cells, or 'tab' (default: from the file)")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row is names")
    add("--skip-rows", type=int, metavar="N", help="rows above the table (default: from the file)")
    add("--encoding", default="utf-8", metavar="NAME", help="of text files (default: utf-8)")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="birch-fast", description="BIRCH clustering of files of any size.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    output_help = ".npy for the labels; .csv, .tsv or .parquet for the rows with a cluster column"

    cluster = commands.add_parser("cluster", help="cluster the rows of files")
    _add_input_flags(cluster)
    cluster.add_argument(
        "-k", "--n-clusters", type=_value, default=argparse.SUPPRESS, metavar="K",
        help="how many clusters, or auto, or none to keep the subclusters",
    )  # fmt: skip
    cluster.add_argument("-o", "--output", metavar="OUT", help=output_help)
    cluster.add_argument("--model", metavar="FILE", help="save the model")
    cluster.add_argument("--plot", metavar="PNG", help="draw the clusters")
    add = cluster.add_argument_group("the clustering").add_argument
    add("--standardize", action="store_true", help="divide each column by its standard deviation")
    for name, text in FLAG_HELP.items():
        flag = f"--{name.replace('_', '-')}"
        if name == "outliers":
            add(flag, type=_value, nargs="?", const=True, default=argparse.SUPPRESS, help=text)
        elif name == "init":
            add(flag, dest="init_file", metavar="FILE", help=text)
        elif getattr(Parameters, name) is False:
            add(flag, action="store_true", default=argparse.SUPPRESS, help=text)
        else:
            add(flag, type=_value, default=argparse.SUPPRESS, metavar="X", help=text)

    predict = commands.add_parser("predict", help="label rows by a saved model")
    predict.add_argument("model", metavar="MODEL")
    _add_input_flags(predict)
    predict.add_argument("-o", "--output", metavar="OUT", required=True, help=output_help)
    predict.add_argument("--n-jobs", type=int, metavar="X", help=FLAG_HELP["n_jobs"])

    info = commands.add_parser("info", help="describe a saved model")
    info.add_argument("model", metavar="MODEL")

    demo = commands.add_parser("demo", help="cluster a million generated rows")
    for command in (cluster, predict):
        add = command.add_argument
        add("--representatives", metavar="FILE", help="write one real row for each cluster")
        add("--raw-text", action="store_true", help="write text like =1+1 without an apostrophe")
    for command in (cluster, predict, info, demo):
        command.add_argument("--json", action="store_true", help="print the report as JSON")
    argv = list(sys.argv[1:] if argv is None else argv)
    for at, word in enumerate(argv):  # what follows --outliers is its share only if it is a number
        if word == "--outliers" and isinstance(_value("".join(argv[at + 1 : at + 2])), str):
            argv[at] += "=true"
    return parser.parse_args(argv)


def parameters_from(
    arguments: argparse.Namespace, earlier: dict[str, Any], **more: Any
) -> Parameters:
    """The flags, and where they are silent, the parameters taken from an `earlier` model."""
    given = {name: value for name, value in vars(arguments).items() if name in FLAG_HELP}
    count = len(earlier["init"]) if earlier else None
    if "n_clusters" not in arguments and not (
        count or given.keys() & {"max_diameter", "rms_diameter"}
    ):
        raise ValueError("say how many clusters: -k K, or -k auto")
    if arguments.standardize:
        if "feature_scale" in given:
            raise ValueError("--standardize contradicts --feature-scale: both set the divisors")
        given["feature_scale"] = "standard"
    count = getattr(arguments, "n_clusters", count)
    return Parameters.checked(n_clusters=count, **earlier | given, **more)
