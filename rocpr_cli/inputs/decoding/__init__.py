"""Turn the cells of a block into validated rows, ready to sort, and report on what was read."""
