"""Points, cells and named groups, with a box builder, topology and the GLL basis."""
