"""From the name of a plot kind to a figure, or to a file."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any, BinaryIO

import matplotlib
from matplotlib.figure import Figure

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.render.figures import style
from rocpr_cli.render.figures.fonts import FallbackFonts
from rocpr_cli.render.figures.selection import PlotSelection
from rocpr_cli.request.plot_kinds import PLOT_KINDS
from rocpr_cli.support.diagnostics import Diagnostic, warning

# With no date in them, the same input gives the same bytes.
_METADATA: dict[str, dict[str, Any]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}


class FigureWriter:
    """Draws and saves the figures of one evaluation.

    `may_add_fonts` lets it change matplotlib's list of fonts, which only the owner of the
    process should allow.
    """

    def __init__(self, evaluation: Evaluation, digits: int, may_add_fonts: bool = False) -> None:
        self._evaluation = evaluation
        self._digits = digits
        selection = PlotSelection(evaluation, digits)
        self._curves = selection.curves
        groups = (group for _, table, _ in selection.sliced[:1] for group in table.groups)
        confusions = (table.confusion for table in evaluation.results.tables)
        classes = (name for confusion in confusions if confusion for name in confusion.classes)
        self._fonts = FallbackFonts([*(curve.name for curve in self._curves), *classes, *groups])
        if may_add_fonts:
            self._fonts.add_to_matplotlib()

    def warnings(self, kinds: Iterable[str]) -> Iterator[Diagnostic]:
        if self._fonts.missing:
            yield warning("missing_font", characters="".join(sorted(self._fonts.missing))[:8])
        needy = [kind for kind in kinds if PLOT_KINDS[kind].needs_probabilities]
        results = (curve.result for curve in self._curves)
        if needy and any(each.curves and not each.curves.bins for each in results):
            named = f"{' and '.join(needy)} {'figure' if len(needy) == 1 else 'figures'}"
            yield warning("not_probabilities.figure", kinds=named)

    def figure(self, kind: str) -> Figure:
        declared = PLOT_KINDS[kind]
        draw = resolve_name(f"rocpr_cli.render.figures.{declared.function}")
        most = style.MOST_PANELS if declared.has_panels else style.MOST_CURVES
        with _styled():
            figure: Figure = draw(PlotSelection(self._evaluation, self._digits, most))
            self._fonts.apply(figure)
        return figure

    def save(self, kind: str, file_format: str, file: BinaryIO) -> None:
        figure = self.figure(kind)
        with _styled():
            figure.savefig(file, format=file_format, metadata=_METADATA[file_format])


@contextmanager
def _styled() -> Iterator[None]:
    """Our style in place of the caller's, and no complaints about fonts, until the block ends."""
    log = logging.getLogger("matplotlib.font_manager")
    level = log.level
    log.setLevel(logging.ERROR)  # a fallback font seldom has every weight
    try:
        with warnings.catch_warnings(), matplotlib.rc_context():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            matplotlib.rcdefaults()
            matplotlib.rcParams.update(style.SETTINGS)
            yield
    finally:
        log.setLevel(level)
