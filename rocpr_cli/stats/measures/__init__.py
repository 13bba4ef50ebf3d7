"""Point estimates (AUC, AP, losses, calibration), and the data behind the plots."""
