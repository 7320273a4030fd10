"""The absorbing layer: where it goes, which kind it is, and its cells."""
