"""The speed cases, and how they are timed."""
