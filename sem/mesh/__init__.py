"""Points, cells and named groups: readers, a box builder, topology and checks."""
