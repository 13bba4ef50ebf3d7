"""Work out from a sample of a table which columns hold the labels, the scores and the rest.

`outline` finds every column but the scores, `planner` adds those, and the result is a `ReadPlan`.
"""
