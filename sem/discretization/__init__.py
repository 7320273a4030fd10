"""The discrete problem: each field's grid, operator, boundary terms and share of the ranks."""
