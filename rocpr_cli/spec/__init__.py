"""What was asked: settings, names and errors. Standard library only."""
