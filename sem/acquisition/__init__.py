"""Sources, their time functions, and receivers."""
