"""This package reports on a run: its overview, its warnings, its mesh's quality and its estimated error."""
