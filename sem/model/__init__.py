"""The material values at the GLL points, and the velocity models that they come from."""
