"""Standard errors, confidence intervals and tests that need no resampling."""
