"""The mesher: from an extent, surfaces, a frequency and the materials to a conforming mesh."""
