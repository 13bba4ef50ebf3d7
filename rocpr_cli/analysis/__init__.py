"""Turns sorted scores into results: estimates, intervals, comparisons, gates and warnings.

A task is one score column against one positive class. A slice is one group of rows under `--by`. A
`Name` such as `recall.low@fpr=0.01` is a measure, an optional field and an optional operating
point; without its field it is called an estimate. Most arrays have one entry for each slice.
"""
