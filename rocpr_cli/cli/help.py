"""The text of `--help`. Its first screen has the examples and the common options."""

from collections.abc import Iterable
from textwrap import wrap

from rich.console import Console
from rich.text import Text

from rocpr_cli.request.declaration import Option
from rocpr_cli.request.measures import MEASURES
from rocpr_cli.request.names import FIELDS
from rocpr_cli.request.options import OPTIONS, PANELS
from rocpr_cli.request.points import SAMPLE_POINTS

_ABOUT = (
    "Exact AUC, average precision, F1 and thresholds from labels and scores in CSV,"
    " Parquet, JSON, Excel, NumPy, Delta or Iceberg: paths, globs, s3://, gs:// or -."
)
_EXAMPLES = (
    "rocpr --demo --explain",
    "rocpr predictions.csv --plot figures",
    "rocpr predictions.csv -l outcome -p sick -s risk --print auc,ap",
    "rocpr test.csv --tune-on val.csv --at precision=0.9",
    "rocpr new.csv --baseline old.csv --no-regression auc -o report.html",
)
_MORE_EXAMPLES = (
    "rocpr logits.npy --truth labels.npy --logits --require 'top1>=0.9'",
    "rocpr data.csv --by sex --baseline-slice sex=male --at 0.5 -m recall",
    "rocpr 'runs/*.csv' --against-best",
)
_COMMON_OPTIONS = (
    *("label", "score", "positive", "at", "by", "baseline"),
    *("require", "output", "print", "plot", "explain"),
)
_HELP_OPTIONS = (
    ("-h, --help", "Show this help."),
    ("    --install-completion", "Set up completion for your shell."),
    ("    --show-completion", "Print the completion script instead."),
)
_NAMES = (
    ("Form", "MEASURE[.FIELD][@POINT], as in auc.low or recall@fpr=0.01"),
    ("Measures", " ".join(MEASURES)),
    ("Fields", " ".join(FIELDS)),
    ("Points", " ".join(SAMPLE_POINTS)),
)
_STATUSES = "0 done, 1 a gate failed, 2 bad usage or input, 3 a bug."
_FLAGS_WIDTH = 24
_MAX_WIDTH = 100


def print_help(console: Console) -> None:
    width = min(console.width, _MAX_WIDTH)

    def section(title: str, lines: Iterable[Text]) -> None:
        console.print(Text(f"\n{title}", "bold"), *lines, sep="\n", soft_wrap=True)

    def commands(texts: Iterable[str]) -> list[Text]:
        return [Text(f"  {text}") for text in texts]

    def terms(pairs: Iterable[tuple[str, str]], indent: int = _FLAGS_WIDTH) -> list[Text]:
        return [_format_entry(term, meaning, indent, width) for term, meaning in pairs]

    console.print(Text.assemble(("Usage:", "bold"), " rocpr [OPTIONS] [FILE]..."))
    console.print("\n".join(wrap(_ABOUT, width)))
    section("Examples", commands(_EXAMPLES))
    common = (OPTIONS[name] for name in _COMMON_OPTIONS)
    section("Common options", terms((_flags_text(option), option.summary) for option in common))
    for panel, options in PANELS.items():
        section(panel, terms((_flags_text(option), option.help) for option in options))
    section("Help", terms(_HELP_OPTIONS))
    section("Names, for --print, --measure and gates", terms(_NAMES, 12))
    section("More examples", commands(_MORE_EXAMPLES))
    section("Exit status", commands([_STATUSES]))


def _flags_text(option: Option) -> str:
    """Return an option's flags, indented so that the long flags line up."""
    return option.usage if option.short else f"    {option.usage}"


def _format_entry(term: str, meaning: str, indent: int, width: int) -> Text:
    """Lay out a term, with its meaning wrapped from column `indent`.

    A long term gets a line of its own, so that it takes no room from the meanings.
    """
    margin = "\n" + " " * indent
    lines = wrap(meaning, max(width - indent, 20), break_on_hyphens=False, break_long_words=False)
    gap = " " * (indent - len(term) - 2) if len(term) + 4 <= indent else margin
    return Text.assemble("  ", (term, "cyan"), gap, margin.join(lines))
