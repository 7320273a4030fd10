"""Describe a result's map projection in words."""


def projection_name(crs: str) -> str:
    """Return the name of a projection, or its method and its centre if it has no name."""
    import pyproj  # slow to import, and most results have no use for it

    system = pyproj.CRS(crs)
    operation = system.coordinate_operation
    if system.name != "unknown" or operation is None:
        return system.name
    values = {parameter.name.split()[0]: parameter.value for parameter in list(operation.params)[:2]}
    centre = ", ".join(f"{name.lower()} {values[name]:.7g}°" for name in ("Latitude", "Longitude") if name in values)
    return f"{operation.method_name} about {centre}" if centre else operation.method_name
