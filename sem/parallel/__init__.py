"""The communication between the MPI processes (ranks) that share one run."""
