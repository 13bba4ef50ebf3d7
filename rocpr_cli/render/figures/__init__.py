"""The figures, drawn without pyplot, so that no display is needed and no state is left.

`writer.FigureWriter` is the entry point. For each plot kind it calls the function that
`PLOT_KINDS` names, with a `PlotSelection` (what to draw) and a `Page` (where to draw it).
"""
