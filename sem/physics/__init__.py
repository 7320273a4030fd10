"""Pointwise laws as plain arithmetic. They know no mesh and no device."""
