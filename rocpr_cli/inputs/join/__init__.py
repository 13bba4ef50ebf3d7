"""Joining the input with its truth and baseline files, by id or by position.

The input is the left file of a join. A truth or baseline file is a right file.
"""
