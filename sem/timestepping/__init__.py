"""The CFL limit, the time step, and the time axes of the run and its record."""
