"""`--show`: the ROC and precision-recall curves, side by side in text."""

from collections.abc import Sequence
from typing import NamedTuple

import plotext
from rich.console import Console
from rich.table import Table
from rich.text import Text

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.render.common import formatting, geometry
from rocpr_cli.render.document.titles import Titles
from rocpr_cli.request.names import AP, AUC, Name
from rocpr_cli.stats.core.segments import Array
from rocpr_cli.support.prose import printable

_COLOURS = (33, 202, 36, 175)  # the figures' first four, among a terminal's 256
_SYMBOLS = "*o+x"
_GREY = 244
_TO_ASCII = str.maketrans("─│┌┐└┘┤├┬┴┼", "-|+++++++++")


class TextCurve(NamedTuple):
    """One line of a chart, drawn with a plotext symbol in one of a terminal's 256 colours."""

    x: Array | Sequence[float]
    y: Array | Sequence[float]
    symbol: str
    colour: int


def print_curves(evaluation: Evaluation, console: Console, digits: int) -> None:
    """Print both charts and a legend, for as many results and baselines as there are colours."""
    results, left_out = geometry.best_and_worst(evaluation, len(_COLOURS))
    titles = Titles.of(evaluation)
    names = {result: titles.curve(result.identity) for result in results}
    for result, baseline in geometry.baselines(results).items():
        if len(names) < len(_COLOURS):
            names.setdefault(baseline, titles.baseline_curve(result))
    has_unicode = _can_encode(console, "⣿┤")
    # Dots are finer than characters, but only colour can tell several curves of dots apart.
    has_dots = has_unicode and (
        len(names) == 1 or (console.color_system is not None and not console.no_color)
    )
    roc = [TextCurve((0, 1), (0, 1), ".", _GREY)]
    pr = []
    if results:
        prevalence = results[0].values[Name("prevalence")]
        pr.append(TextCurve((0, 1), (prevalence, prevalence), ".", _GREY))
    legend = []
    for result, colour, character in zip(names, _COLOURS, _SYMBOLS, strict=False):
        symbol = "braille" if has_dots else character
        # Later lines cover earlier ones, so draw the chance line first and the first result last.
        roc.insert(1, TextCurve(*geometry.roc_line(result), symbol, colour))
        pr.insert(1, TextCurve(*geometry.pr_line(result), symbol, colour))
        areas = ", ".join(
            f"{name.definition.title} {formatting.value(result, name, digits)}"
            for name in (AUC, AP)
        )
        swatch = ("⠒⠒" if has_dots else character * 2, f"color({colour})")
        legend.append(Text.assemble(swatch, f" {printable(names[result])}: {areas}"))
    width = min(max((console.width - 2) // 2, 12), 60)
    charts = (
        _chart("ROC: TPR against FPR", roc, width),
        _chart("Precision against recall", pr, width),
    )
    side_by_side = Table.grid(padding=(0, 2))
    side_by_side.add_row(
        *(
            Text.from_ansi(chart if has_unicode else chart.translate(_TO_ASCII), no_wrap=True)
            for chart in charts
        )
    )
    note = ".. chance"
    if left_out:
        note += f"; {left_out:,} more curves left out"
    console.line()
    for part in (side_by_side, *legend, Text(note, "dim")):
        console.print(part)


def _chart(title: str, lines: Sequence[TextCurve], width: int) -> str:
    """Return a chart of the unit square as text with ANSI colours, `width` columns wide."""
    figure = plotext.figure
    plotext.terminal.limit(False, False)
    figure.clear()
    figure.theme("colorless")
    figure.plot_size(width, max(width * 2 // 5 + 2, 10))
    for x, y, symbol, colour in lines:
        marker = plotext.marker(symbol, pixel=plotext.pixel(foreground=colour))
        figure.draw(figure.signal(list(map(float, x)), list(map(float, y)), marker=marker).lines())
    for axis in "xy":
        figure.ruler(axis).lim(0, 1)
        figure.ruler(axis).ticks([0, 0.5, 1], ["0", ".5", "1"])
    figure.title(title)
    return str(figure.build().string()).rstrip("\n")


def _can_encode(console: Console, symbols: str) -> bool:
    try:
        symbols.encode(console.encoding)
    except UnicodeError:
        return False
    return True
