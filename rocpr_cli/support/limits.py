"""Limits well above real use. Past them a file is refused before it can exhaust time or memory."""

LINE_BYTES = 16 << 20
COLUMNS = 20_000
JSON_DEPTH = 64
CLASSES = 10_000
