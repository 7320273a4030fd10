"""Sources and receivers in the mesh: where they lie, their forces, what they record, and the checks on them."""
