"""From YAML to a checked, immutable description of a run."""
