"""Pictures of results and models, as Matplotlib figures that need no display."""
