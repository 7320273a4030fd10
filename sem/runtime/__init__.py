"""A run from set-up to result: the time loop, checkpoints, and surveys of many shots."""
