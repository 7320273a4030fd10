"""The error of the spatial discretisation: its formulas, and its estimate for each receiver on any mesh."""
