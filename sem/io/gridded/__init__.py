"""The one reader of gridded files, for velocity models and terrain: their variables, packing and projections."""
