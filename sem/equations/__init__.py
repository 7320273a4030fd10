"""The wave equations: for each, its unknown, its laws, and how a material gives their coefficients."""
