"""Sweeps to one report: results, comparisons, gates and warnings."""
