"""Limits on input, far above real use, that refuse a file before it exhausts time or memory."""

LINE_BYTES = 16 << 20
COLUMNS = 20_000
JSON_DEPTH = 64
CLASSES = 10_000
RUNS = 1000  # or folds
SEARCHED_COLUMNS = 100  # for --find-slices, whose work grows with their square
FOUND_SLICES = 5  # the most that it reports for one model
