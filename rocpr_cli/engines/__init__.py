"""Batches of rows to sweeps: in memory, spilled to disk, or on Dask."""
