"""Validating the cells of a block, which gives the rows to sort."""
