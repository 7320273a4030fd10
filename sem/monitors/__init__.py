"""Work that looks at the field during a run: snapshots, peak motion, energy and a fluid's drift."""
