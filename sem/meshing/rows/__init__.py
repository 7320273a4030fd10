"""The mesher for `points_per_wavelength`: rows of elements that span the extent, without hanging nodes."""
