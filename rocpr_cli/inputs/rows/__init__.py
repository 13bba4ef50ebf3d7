"""Work on the rows of a block: line them up across files, filter, grade and slice them."""
