"""Analytic solutions, and the cases that compare the solver with them."""
