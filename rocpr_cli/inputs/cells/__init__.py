"""Interpreting single cells and column names: numbers, classes, dates, ids and missing values."""
