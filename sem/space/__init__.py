"""The spectral-element space: basis, geometry, patches, node numbering and point location."""
