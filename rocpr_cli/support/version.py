"""The versions of the package and of its JSON report."""

VERSION = "0.3.0"
SCHEMA = 1  # of the JSON report
