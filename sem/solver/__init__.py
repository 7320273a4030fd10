"""The discrete problem, its stable step and the time loop."""
