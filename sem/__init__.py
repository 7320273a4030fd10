"""Spectral-element seismic waves on GPUs and CPUs."""
