"""Reading the input: from paths or arrays to validated blocks of labels and scores."""
