"""Finding files, local or remote, and reading them as bytes or as UTF-8 text."""
