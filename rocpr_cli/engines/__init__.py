"""Reading data sets into sorted rows, ready to measure: in memory, on disk or on Dask."""
