"""Draw confusion matrices: of a multiclass model, or of a binary one at a threshold."""

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from rocpr_cli.render.common import formatting
from rocpr_cli.render.common.formatting import shorten
from rocpr_cli.render.common.geometry import MAX_MATRIX_CLASSES, ConfusionMatrix, confusion_matrix
from rocpr_cli.render.figures.page import FigureLayout, Page
from rocpr_cli.render.figures.selection import PlotSelection, PlottedCurve
from rocpr_cli.render.figures.style import (
    MAX_PANELS,
    LegendEntry,
    background_colour,
    line_style,
    text_colour,
)

_MAX_CLASSES_IN_A_PANEL = 10  # when there are several matrices


def confusion(selection: PlotSelection, page: Page) -> None:
    """Draw a matrix for each multiclass model or, if there is none, for each result."""
    models = selection.whole_models[:MAX_PANELS]
    if models:
        max_classes = MAX_MATRIX_CLASSES if len(models) == 1 else _MAX_CLASSES_IN_A_PANEL
        matrices = [confusion_matrix(name, model, max_classes) for name, model in models]
        x_label = f"{formatting.top(models[0][1]).title()}-scoring class"
        notes = _notes_on_classes(selection, max_classes)
    else:
        matrices = [_binary_matrix(curve, selection) for curve in selection.curves]
        x_label = "Called"
        notes = selection.notes
    matrices = [_shorten_names(matrix, len(matrices) == 1) for matrix in matrices]
    legend = [LegendEntry("Shading is the share of each true class"), *notes]
    longest = max((len(name) for matrix in matrices for name in matrix.rows), default=0)
    margin = 0.065 * max(longest - 3, 0)
    panels = max(len(matrices), 1)
    layout = FigureLayout(
        "Confusion matrix",
        legend,
        panels,
        aspect=1 + margin / 3,
        margin=margin,
        legend_location=None,
    )
    all_axes = page.axes(layout)
    for matrix, axes in zip(matrices, all_axes, strict=False):
        _draw_cells(matrix, axes)
        axes.set(xlabel=x_label, ylabel="True class")
        if len(matrices) > 1:
            axes.set_title(shorten(matrix.title, 30))
        elif not models:
            axes.set_xlabel(f"{x_label} at {matrix.title}")
    page.apply_layout()
    for matrix, axes in zip(matrices, all_axes, strict=False):
        _write_counts(matrix, axes)


def _notes_on_classes(selection: PlotSelection, max_classes: int) -> list[LegendEntry]:
    """Return legend notes on the classes and the models that are left out."""
    notes = []
    tables = (model.table for _, model in selection.whole_models)
    classes = max(len(table.confusion.classes) for table in tables if table.confusion)
    if classes > max_classes:
        notes.append(
            LegendEntry(f"The {max_classes} most confused of {classes:,} classes are shown")
        )
    if (left_out := len(selection.whole_models) - MAX_PANELS) > 0:
        notes.append(LegendEntry(f"{left_out:,} more models are left out"))
    return notes


def _binary_matrix(curve: PlottedCurve, selection: PlotSelection) -> ConfusionMatrix:
    """Return a result's 2 × 2 matrix at the first operating point."""
    point = selection.settings.at[0]
    cells = curve.values_at(point, "tp", "fn", "fp", "tn") or (np.nan,) * 4
    title = f"threshold {formatting.threshold(curve.result, point, selection.digits)}"
    if not selection.is_single:
        title = f"{shorten(curve.name, 16)}, {title.removeprefix('threshold ')}"
    elif point.is_chosen:
        title += f" ({point.title})"
    provenance = curve.result.provenance
    negatives = provenance.negative.spellings() if provenance.negative else []
    names = [
        provenance.positive,
        negatives[0] if len(negatives) == 1 else f"not {provenance.positive}",
    ]
    if curve.result.table.runs and point.is_chosen:
        title = f"mean {title}" if selection.is_single else title
    return ConfusionMatrix(title, names, names, np.reshape(cells, (2, 2)))


def _shorten_names(matrix: ConfusionMatrix, is_alone: bool) -> ConfusionMatrix:
    width = 24 if len(matrix.rows) <= _MAX_CLASSES_IN_A_PANEL and is_alone else 14
    rows, columns = (
        [shorten(name, width) for name in names] for names in (matrix.rows, matrix.columns)
    )
    return matrix._replace(rows=rows, columns=columns)


def _draw_cells(matrix: ConfusionMatrix, axes: Axes) -> None:
    """Shade each cell by its share of its row, and name the rows and columns."""
    colours = LinearSegmentedColormap.from_list("", [background_colour(), line_style(0)["color"]])
    axes.pcolormesh(
        matrix.shares, cmap=colours, vmin=0, vmax=1, edgecolors=background_colour(), linewidth=0.5
    )
    axes.set_ylim(len(matrix.rows), 0)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelsize="small" if len(matrix.rows) <= 12 else "x-small")
    rotates_labels = max(map(len, matrix.columns)) * len(matrix.columns) > 36
    axes.set_xticks(
        np.arange(len(matrix.columns)) + 0.5, matrix.columns, rotation=90 * rotates_labels
    )
    axes.set_yticks(np.arange(len(matrix.rows)) + 0.5, matrix.rows)


def _write_counts(matrix: ConfusionMatrix, axes: Axes) -> None:
    """Write each cell's count, or its percentage if the counts would be too small to read."""
    shares, max_font_size = matrix.shares, rcParams["font.size"]
    texts = {index: formatting.count(cell) for index, cell in np.ndenumerate(matrix.cells)}
    cell_points = min(axes.bbox.size) / axes.figure.dpi * 72 / len(matrix.columns)
    font_size = min(max_font_size, cell_points / (0.68 * max(map(len, texts.values()))))
    if font_size < 4.5:  # a percentage needs at most three characters
        texts = {index: formatting.short_percent(share) for index, share in np.ndenumerate(shares)}
        font_size = min(max_font_size, cell_points / 2.3)
        axes.set_title("% of each true class", loc="right", fontsize="small")
    for (row, column), text in texts.items():
        if matrix.cells[row, column] or len(matrix.rows) == 2:
            colour = background_colour() if shares[row, column] > 0.6 else text_colour()
            axes.text(
                column + 0.5, row + 0.5, text, ha="center", va="center", size=font_size, c=colour
            )
