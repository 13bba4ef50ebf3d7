"""Bytes to validated batches of rows."""
