"""Readers that present each input format as a `Table`. Start with `table.py` and `formats.py`."""
