"""Sources and receivers on the grid: where they lie, their forces, what they record, and their refusals."""
