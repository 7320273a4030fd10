"""Readers of velocity models."""
