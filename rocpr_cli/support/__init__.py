"""What every layer needs: errors, diagnostics, the memory budget, partitions and parallelism."""
