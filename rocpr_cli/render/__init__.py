"""Turn an `Evaluation` into output.

`document` lays out the report as plain text, `formats` writes each output format, `figures`
draws with matplotlib, and `common` holds what they share.
"""
