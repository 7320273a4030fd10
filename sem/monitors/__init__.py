"""Monitors, which look at the field during a run: snapshots, PGD/PGV/PGA, energy and a fluid's drift."""
