"""The statistics: numpy only, no input or output."""
