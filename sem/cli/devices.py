"""`sem devices`."""

from sem.cli.options import Json
from sem.cli.printing import show


def command(as_json: Json = False) -> None:
    """List the GPUs and the CPU, and how large a mesh fits each."""
    from sem.backends.inventory import devices

    show(devices(), as_json)
