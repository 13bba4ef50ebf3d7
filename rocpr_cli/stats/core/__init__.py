"""Rows, their sorting, the sorted blocks that they are cut into, and reducers over blocks."""
