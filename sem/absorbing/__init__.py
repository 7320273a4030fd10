"""The absorbing layer: where it goes, whether it is a sponge or a PML, and its cells."""
