"""One run over many processes."""
