"""The reading of YAML into a checked, immutable description of a run."""
