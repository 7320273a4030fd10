"""A result's projection, in words."""


def projection_name(crs: str) -> str:
    """Its own name, or for one without, its method and its middle."""
    import pyproj  # slow to import, and most results have no use for it

    system = pyproj.CRS(crs)
    operation = system.coordinate_operation
    if system.name != "unknown" or operation is None:
        return system.name
    values = {parameter.name.split()[0]: parameter.value for parameter in list(operation.params)[:2]}
    middle = ", ".join(f"{name.lower()} {values[name]:.7g}°" for name in ("Latitude", "Longitude") if name in values)
    return f"{operation.method_name} about {middle}" if middle else operation.method_name
