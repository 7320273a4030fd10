"""The elements' geometry, their patches, the global numbering of GLL points, and the element's arithmetic."""
