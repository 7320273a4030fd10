"""This package writes, reads, summarises and compares the files of results, gradients and checkpoints."""
