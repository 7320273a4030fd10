"""This package draws results, models and kernels as Matplotlib figures that need no display."""
