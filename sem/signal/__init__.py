"""Filters and transforms of time series."""
