"""Draw the figure for a plot kind in the report's style, and save it."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any, BinaryIO

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rocpr_cli.analysis.evaluation import Evaluation
from rocpr_cli.render.figures import style
from rocpr_cli.render.figures.page import CallersAxes, Page
from rocpr_cli.render.figures.selection import PlotSelection
from rocpr_cli.render.figures.style import FallbackFonts, read_sheet
from rocpr_cli.request.outputs import PLOT_KINDS
from rocpr_cli.support.diagnostics import Diagnostic, diagnose

# With no date in them, the same input gives the same bytes.
_METADATA: dict[str, dict[str, Any]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}
_IGNORED_WARNINGS = "Glyph .* missing|Matplotlib currently does not|Style includes a parameter"


class FigureWriter:
    """Draws and saves the figures of one evaluation.

    `may_add_fonts` lets it change matplotlib's list of fonts, which only the owner of the
    process should allow.
    """

    def __init__(self, evaluation: Evaluation, digits: int, may_add_fonts: bool = False) -> None:
        self._evaluation = evaluation
        self._digits = digits
        self._sheet = read_sheet(evaluation.presentation.plot_style)
        self._title = evaluation.presentation.title
        selection = PlotSelection(evaluation, digits)
        self._curves = selection.curves
        groups = (group for _, table, _ in selection.sliced[:1] for group in table.groups)
        confusions = (table.confusion for table in evaluation.results.tables)
        classes = (name for confusion in confusions if confusion for name in confusion.classes)
        names = (curve.name for curve in selection.lines)
        with self._styled():
            self._fonts = FallbackFonts([self._title or "", *names, *classes, *groups])
        if may_add_fonts:
            self._fonts.add_to_matplotlib()

    def warnings(self, kinds: Iterable[str]) -> Iterator[Diagnostic]:
        """Yield warnings about the style sheet, missing fonts, and results that `kinds` omit."""
        yield from self._sheet.warnings
        if self._fonts.missing:
            yield diagnose("missing_font", characters="".join(sorted(self._fonts.missing))[:8])
        probability_kinds = [kind for kind in kinds if PLOT_KINDS[kind].needs_probabilities]
        results = (curve.result for curve in self._curves)
        if probability_kinds and any(
            result.curves and not result.curves.bins for result in results
        ):
            noun = "figure" if len(probability_kinds) == 1 else "figures"
            kinds_text = f"{' and '.join(probability_kinds)} {noun}"
            yield diagnose("not_probabilities.figure", kinds=kinds_text)

    def figure(self, kind: str, axes: Axes | None = None) -> Figure:
        """Draw one plot kind on a new figure, or on `axes`, and return the figure."""
        plot_kind = PLOT_KINDS[kind]
        draw = resolve_name(f"rocpr_cli.render.figures.{plot_kind.function}")
        with self._styled(keep_current_style=axes is not None):
            page = Page(self._title, self._sheet.settings.get("figure.figsize"))
            if axes is not None:
                page = CallersAxes(self._title, axes, kind)
            max_curves = page.max_panels if plot_kind.has_panels else style.MAX_CURVES
            draw(PlotSelection(self._evaluation, self._digits, max_curves, page.first_colour), page)
            self._fonts.apply(page.figure)
            return page.finish()

    def save(self, kind: str, file_format: str, file: BinaryIO) -> None:
        """Draw one plot kind, and write it as "png", "svg" or "pdf"."""
        figure = self.figure(kind)
        with self._styled():
            figure.savefig(file, format=file_format, metadata=_METADATA[file_format])

    @contextmanager
    def _styled(self, keep_current_style: bool = False) -> Iterator[None]:
        """Apply rocpr's style and then the style sheet, and silence font warnings.

        With `keep_current_style`, the sheet goes on top of the caller's rcParams instead.
        """
        log = logging.getLogger("matplotlib.font_manager")
        level = log.level
        log.setLevel(logging.ERROR)  # a fallback font seldom has every weight
        base_styles: list[Any] = [] if keep_current_style else ["default", style.RC_PARAMS]
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", _IGNORED_WARNINGS)
                with matplotlib.style.context(
                    [*base_styles, self._sheet.settings, style.PLAIN_TEXT]
                ):
                    yield
        finally:
            log.setLevel(level)
