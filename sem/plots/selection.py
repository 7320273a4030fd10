"""Select the traces that a picture shows."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from sem.arrays import Array
from sem.errors import InputError
from sem.output.result import Result, require_two_samples
from sem.plots.style import choose, count_shown, spread
from sem.text import listed

Receivers = str | int | Sequence[str | int] | None


def select_view(
    result: Result, quantity: str | None, components: str | None, receivers: Receivers
) -> tuple[Result, str]:
    """Return the view of the receivers or of the DAS channels, rotated if asked, and the quantity to draw."""
    first = str(receivers[0] if isinstance(receivers, list | tuple) and receivers else receivers)
    if not quantity and result.fibre and first not in result.names and first in (*result.fibres, *result.fibre.names):
        quantity = result.fibre.quantities[0]
    quantity = choose("quantity", quantity, result.all_quantities, result.label, result.view().quantities[0])
    return result.view(quantity, components), quantity


def viewed_fibres(result: Result) -> dict[str, slice]:
    """Return the slice of `result.names` that holds each fibre's channels. A view of the receivers has none."""
    return result.fibres if result.noun == "channel" else {}


def count_chosen(result: Result, chosen: Array) -> str:
    """Say how many receivers or DAS channels are `chosen`, such as "8 of 20 receivers"."""
    return count_shown(len(chosen), len(result.names), result.noun)


def select_receivers(result: Result, receivers: Receivers) -> Array:
    """Return the indices of the selected receivers, in the order given and each once.

    An entry of `receivers` is a name, an index, a fibre's name or a pattern such as "L*".
    """
    if not result.names:
        raise InputError(f"{result.label} has no receivers, so no traces to plot")
    require_two_samples(result, "A plot needs two.")
    if receivers is None:
        return result.indices()
    names = result.names
    chosen: list[int] = []
    known = set(names)
    fibres = viewed_fibres(result)
    hint = f"It has: {listed(names)} ({len(names):,} in all)"
    for entry in [receivers] if isinstance(receivers, str | int | np.integer) else receivers:
        if isinstance(entry, str) and entry in fibres:
            chosen.extend(result.indices(fibres[entry]))
            continue
        is_pattern = isinstance(entry, str) and entry not in known
        matches = [index for index, name in enumerate(names) if fnmatchcase(name, str(entry))] if is_pattern else []
        try:
            chosen.extend(matches or result.indices(entry))
        except InputError as error:
            raise InputError(f"{error}{'' if str(error).endswith('?') else '.'} {hint}") from None
    if not chosen:
        raise InputError(f"the list of receivers of {result.label} to plot is empty. {hint}")
    return np.array(list(dict.fromkeys(chosen)))


def select_components(result: Result, quantity: str, component: str | None) -> dict[str, int]:
    """Return the index of the chosen component by its name, or those of all components if none is chosen."""
    names = result.components(quantity)
    chosen = names if component is None else [choose("component", component, names, f"the {quantity}")]
    return {name: names.index(name) for name in chosen}


def select_traces(
    result: Result, quantity: str, receivers: Receivers, component: str | None, max_receivers: int
) -> tuple[Array, list[str], Array]:
    """Return the receivers' indices, the components' names and the traces [receiver, component, sample].

    The selected receivers are thinned evenly to `max_receivers`.
    """
    chosen = select_receivers(result, receivers)
    chosen = chosen[spread(len(chosen), max_receivers)]
    shown = select_components(result, quantity, component)
    return chosen, list(shown), result.traces(quantity, chosen)[:, list(shown.values())]
