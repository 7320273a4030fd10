"""Results on disk, and what reads them."""
