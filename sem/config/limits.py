"""Bounds on input, far above what a real run needs, so that a typing mistake fails at once."""

FILE_BYTES = 32_000_000
NESTING = 20
VALUES = 5_000_000
RECEIVERS = 1_000_000
COUNT = 1_000_000_000
LAYER_ELEMENTS = 40
TABLE_BYTES = 100_000_000
TIME_LEVELS = 8
