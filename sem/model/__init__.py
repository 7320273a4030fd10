"""Material values at the grid points."""
