"""What tables, figures and the HTML report share: formatted numbers, curves and axes."""
