"""The problem discretised in space: each field's grid, operator and boundary terms, and its partition among ranks."""
