"""What is reported about a run: its summary, its warnings, its mesh's quality and its error."""
