"""The discrete adjoint: the transpose of the time-stepping scheme, and the misfit's derivatives that it gives."""
