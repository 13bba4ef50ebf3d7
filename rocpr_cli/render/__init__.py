"""A report as text, files and figures."""
