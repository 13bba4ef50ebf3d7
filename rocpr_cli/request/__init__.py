"""What the user asked for: options, and the names of measures, thresholds and gates.

This package imports no third-party library, so that --help and usage errors are quick.
"""
