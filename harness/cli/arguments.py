"""Define the commands and their flags, and parse the command line."""

from argparse import SUPPRESS, Action, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from outsample import __version__
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import suggest

EXAMPLES = """examples:
  outsample run
  outsample run experiment=china_paper out=results
  outsample run -m dataset=us_macro model=ridge,xgboost validation=rolling,random horizon=1,4
  outsample run --data sales.xlsx --target "Units (k)" --time Month --group Store steps=12"""

# Flag, the dataset key that it sets, and its help. Each may be repeated.
COLUMN_FLAGS = [
    ("--target", "target", "the column to predict; repeated, one series per column"),
    ("--time", "time", "the column with the date or year; repeat it for date and hour"),
    ("--group", "group", "the column that names each series or subject"),
    ("--feature", "features", "a column to learn from (default: all others)"),
    ("--drop", "drop", "a column to leave out"),
    ("--known", "known", "a column that is known in advance, such as a holiday or a price"),
    ("--static", "static", "a column that is constant within each series"),
]


class Parser(ArgumentParser):
    """An argument parser that raises `InputError`, and suggests near matches for a wrong choice."""

    def __init__(self, prog: str, description: str, epilog: str | None = None) -> None:
        super().__init__(
            prog,
            description=description,
            epilog=epilog,
            formatter_class=RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def _check_value(self, action: Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            raise InputError(f'"{value}" is not a {action.dest}. {suggest(value, action.choices)}')


def parse(argv: Sequence[str]) -> Namespace:
    """Parse the command's name, and then its flags. With no arguments, show the help."""
    listing = "\n".join(f"  {name:<13}{about}" for name, (about, _) in COMMANDS.items())
    top = Parser(
        "outsample",
        "How well a model does on unseen data, and how much a random split flatters it.",
        f"commands:\n{listing}\n\n{EXAMPLES}",
    )
    top.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of those below")
    top.add_argument("--version", action="version", version=f"outsample {__version__}")
    command = top.parse_args(argv[:1] or ["--help"]).command
    about, add_flags = COMMANDS[command]
    parser = Parser(f"outsample {command}", about, EXAMPLES if command == "run" else None)
    add_flags(parser)
    arguments, unknown = parser.parse_known_intermixed_args(argv[1:], Namespace(command=command))
    if unknown:
        word = unknown[0].partition("=")[0]
        flags = [flag for flag in parser._option_string_actions if flag.startswith("--")]
        near = suggest(word, flags)
        hint = " Keys take no dashes, as in horizon=2." if hasattr(arguments, "overrides") else ""
        raise InputError(f'outsample {command} does not take "{word}". {near}{hint}')
    return arguments


def dataset_keys(arguments: Namespace) -> dict[str, Any]:
    """Return the dataset's config values, by key, as given on the command line.

    They come from `--data`, `--sheet` and the flags that name columns, such as `--target`.
    """
    keys = {key: value for _, key, _ in COLUMN_FLAGS if (value := getattr(arguments, key))}
    if arguments.sheet is not None:
        keys["read"] = {"sheet": arguments.sheet}
    if arguments.data is not None:
        keys["name"] = Path(arguments.data).stem or "data"
        keys["path"] = str(Path(arguments.data).expanduser().absolute())
    return keys


def _config_flags(parser: Parser) -> None:
    parser.add_argument(
        "--config-dir",
        "-cd",
        action="append",
        default=[],
        metavar="DIR",
        help="search it before ./conf",
    )


def _data_flags(parser: Parser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="in Hydra's grammar")
    parser.add_argument("--data", metavar="FILE", help="a CSV, Excel or Parquet file")
    parser.add_argument("--sheet", metavar="NAME", help="the worksheet")
    for flag, key, about in COLUMN_FLAGS:
        parser.add_argument(flag, dest=key, action="append", metavar="COLUMN", help=about)
    _config_flags(parser)


def _run(parser: Parser) -> None:
    parser.add_argument(
        "--multirun", "-m", action="store_true", help="sweep over a,b, range() and glob()"
    )
    parser.add_argument(
        "--cfg", "-c", choices=["job"], help="print the config instead of running it"
    )
    _data_flags(parser)


def _list(parser: Parser) -> None:
    groups = ["dataset", "model", "validation", "optimizer", "metric", "experiment"]
    parser.add_argument("group", nargs="?", choices=groups, help="only this group")
    parser.set_defaults(groups=groups)
    _config_flags(parser)


def _forecast(parser: Parser) -> None:
    allow_flags(parser)
    parser.add_argument("folder", metavar="DIR", help="the folder of a finished run")
    parser.add_argument("--model", metavar="NAME", help="default: the run's honest winner")
    parser.add_argument("--steps", type=int, metavar="N", help="default: the run's horizon")
    parser.add_argument("--level", type=float, default=0.9, help="of the intervals; default: 0.9")
    parser.add_argument(
        "--quantiles",
        type=lambda text: text.strip("[]").split(","),
        metavar="0.1,0.9",
        help="levels to add as columns; default: the run's",
    )
    parser.add_argument("--data", metavar="FILE", help="a newer file with the same columns")
    parser.add_argument("--dataset", metavar="NAME", help="if the run has several")
    parser.add_argument("--out", metavar="DIR", help="default: the run's folder")


def _explain(parser: Parser) -> None:
    allow_flags(parser)
    parser.usage = "outsample explain (DIR | KEY=VALUE ...) [options]"
    parser.add_argument("--model", metavar="NAME", help="default: the best that takes features")
    parser.add_argument("--optimizer", metavar="NAME", help="default: the model's best")
    parser.add_argument("--dataset", metavar="NAME", help="if there are several")
    parser.add_argument("--horizon", type=int, metavar="H", help="default: the shortest")
    parser.add_argument("--seed", type=int, metavar="N", help="default: the first")
    parser.add_argument(
        "--move",
        action="append",
        default=[],
        metavar="COLUMN=-5,10",
        help="move an input by these percentages, and show how the predictions respond",
    )
    parser.add_argument("--rows", type=int, metavar="N", help="the most test samples to explain")
    parser.add_argument("--out", metavar="DIR", help="default: a folder within the run's")
    _data_flags(parser)


def _check(parser: Parser) -> None:
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="model=NAME, and its settings"
    )
    parser.add_argument("--multirun", "-m", action="store_true", help=SUPPRESS)
    _config_flags(parser)


def _inspect(parser: Parser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="the same as --data")
    parser.add_argument("--name", help="of the dataset YAML; default: the file's")
    parser.add_argument("--out", metavar="DIR", default=".", help="where to write; default: here")
    _data_flags(parser)


def _audit(parser: Parser) -> None:
    parser.add_argument("claim", nargs="?", metavar="CLAIM", help="a name in conf/claim, or a path")
    parser.add_argument("--template", metavar="FILE", help="write a commented claim to fill in")
    parser.add_argument("--predictions", metavar="FILE", help="predictions to score again")
    parser.add_argument(
        "--code", metavar="FILE.py:NAME", help="a feature function or model to test"
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print the findings as JSON")
    form.add_argument("--markdown", action="store_true", help="print them as Markdown")
    _data_flags(parser)


def _report(parser: Parser) -> None:
    parser.add_argument("folders", nargs="+", metavar="DIR", help="folders of finished runs")
    parser.add_argument("--out", metavar="DIR", default="report", help="default: report")


def allow_flags(parser: Parser) -> None:
    """Add the flags `--allow` and `--allow-all` to a command that runs a stored config.

    With them, the user permits that config to import code that is not trusted by default.
    """
    parser.add_argument(
        "--allow", action="append", default=[], metavar="TARGET", help="trust this outside _target_"
    )
    parser.add_argument("--allow-all", action="store_true", help="trust the whole stored config")


def _replay_flags(parser: Parser) -> None:
    parser.add_argument(
        "--board", metavar="DIR", default="leaderboard", help="default: leaderboard"
    )
    parser.add_argument("--data", metavar="FILE", help="the data file, if it has moved")
    allow_flags(parser)


def _leaderboard(parser: Parser) -> None:
    actions = ["add", "show", "build", "diff", "retract", "rerun", "fill"]
    parser.add_argument("action", choices=actions)
    parser.add_argument(
        "words",
        nargs="*",
        default=[],
        metavar="WHAT",
        help="add: folders of runs or audits; show: datasets; diff: two entries, versions or "
        "boards; retract: entries; rerun and fill: keys such as workers=2",
    )
    parser.add_argument("--author", default="", help="stored with what is added or retracted")
    parser.add_argument("--note", "--reason", default="", help="likewise; a retraction needs one")
    parser.add_argument("--check", action="store_true", help="build: only fail if a page is stale")
    for flag in ("--dataset", "--model"):
        parser.add_argument(flag, action="append", default=[], metavar="NAME", help="only this one")
    _replay_flags(parser)


def _verify(parser: Parser) -> None:
    parser.add_argument("what", metavar="ENTRY_OR_DIR", help="an entry's name or file, or a run")
    parser.add_argument(
        "overrides", nargs="*", default=[], metavar="KEY=VALUE", help="such as workers=2"
    )
    parser.add_argument("--tolerance", type=float, default=1e-6, help="relative; default: 1e-6")
    _replay_flags(parser)


def _cache(parser: Parser) -> None:
    parser.add_argument("action", nargs="?", choices=["clear"], help="remove every cached fit")


COMMANDS: dict[str, tuple[str, Callable[[Parser], None]]] = {
    "run": ("Compare models under honest and random splits.", _run),
    "inspect": ("Show how a file is understood, and write its dataset YAML.", _inspect),
    "forecast": ("Forecast the next periods with a run's honest winner.", _forecast),
    "explain": ("Show what a model's out-of-sample predictions rest on.", _explain),
    "check": ("Test a model for shapes, seeding, state and look-ahead.", _check),
    "audit": ("Check a published result, or a table, for leakage.", _audit),
    "report": ("Merge runs into one page, with figures and tables for a paper.", _report),
    "leaderboard": ("Keep runs on a versioned leaderboard, and build its pages.", _leaderboard),
    "verify": ("Run an entry or a run again, and compare the results.", _verify),
    "cache": ("Show or clear the cache of fits.", _cache),
    "list": ("Show the datasets, models, schemes, optimizers, metrics and experiments.", _list),
}
"""For each command, its description and the function that adds its flags."""
