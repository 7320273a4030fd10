"""The stages of the set-up that come before the operator. Each is frozen, and is built from the one before.

    Job → Placement → Design

`sem.runtime.setup` goes on from there. Bad input is refused on the way, the quickest checks first.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np

from sem.absorbing.design import Layer, add_layer
from sem.accuracy.mesh_columns import MeshColumns
from sem.acquisition.band import Band, find_band
from sem.acquisition.listing import Listing, list_shots
from sem.arrays import Array
from sem.backends.device import Device
from sem.backends.selection import choose_device
from sem.config.schema import Config
from sem.discretization.domain import Domain, build_domain
from sem.equations.choice import STANDARD, Equations
from sem.equations.physics import Physics
from sem.machine import free_memory
from sem.mesh.mesh import Mesh
from sem.meshing.making import as_first_made
from sem.parallel.communicator import ALONE, Communicator
from sem.placement.shot import PlacedShot, place_shots
from sem.runtime.restart import Checksums, RestartState, domain_checksums, layer_checksums
from sem.timestepping.time_axis import earliest_time

MAX_BAND_DRIFT, MAX_LAYER_DRIFT = 0.1, 0.25
"""The fractions by which a model's own frequency band and absorbing layer may differ from those that it is given."""


@dataclass(frozen=True, eq=False)
class Job:
    """What is asked for."""

    config: Config
    mesh: Mesh | None = None
    """A mesh that stands in for the configuration's own."""
    ranks: Communicator = ALONE
    """The ranks that step each shot together."""
    equations: Equations = STANDARD
    strict: bool = True
    """Whether sources and receivers that a run would refuse are refused now. Otherwise they are only reported."""
    earlier: Sequence[RestartState] = ()
    """The runs of its shots that are to be resumed."""

    @cached_property
    def whole(self) -> Config:
        """The configuration of one run with the sources and receivers of all shots."""
        return self.config.all_shots()

    @cached_property
    def listings(self) -> list[Listing]:
        return list_shots(self.config)

    @property
    def predates_tolerances(self) -> bool:
        """Whether it resumes a run of a release that had no tolerances and no estimates of the error."""
        return any(run.predates_tolerances for run in self.earlier)

    def build_domain(self) -> Domain:
        config = as_first_made(self.whole) if self.predates_tolerances else self.whole
        return build_domain(config, self.mesh, self.listings)


@dataclass(frozen=True, eq=False)
class Placement:
    """The device, and the mesh with its model and with each shot's sources and receivers."""

    job: Job
    device: Device
    device_reason: str
    gpu_passed_over: bool
    free_bytes: tuple[int, int]
    """The free memory on the host and on the device, before any rank has taken its part."""
    domain: Domain
    columns: MeshColumns
    numbers: Checksums
    shots: list[PlacedShot]


@dataclass(frozen=True, eq=False)
class Design:
    """What the sources and receivers decide in the operator: the band, the absorbing layer and the fit of Q."""

    placement: Placement
    band: Band
    layer: Layer

    @cached_property
    def physics(self) -> list[Physics]:
        """The equations that the model has, in the order of their steps."""
        model = self.placement.domain.model
        return [kind.on(model, self.band) for kind in self.placement.job.equations if kind.cells_of(model).any()]

    @cached_property
    def numbers(self) -> Array:
        return layer_checksums(self.layer, self.physics)

    def reused_for(self, other: "Design") -> "Design | None":
        """Return this band and layer for the model and shots of `other`, or None if those need their own."""
        ours, theirs = self.placement.domain.model, other.placement.domain.model
        reused = Design(other.placement, self.band, self.layer)
        serves = (
            np.array_equal(ours.fluid, theirs.fluid)
            and np.array_equal(ours.anisotropic, theirs.anisotropic)
            and np.allclose(astuple(other.band), astuple(self.band), MAX_BAND_DRIFT, 0)
            and self.layer.resembles(other.layer, MAX_LAYER_DRIFT)
            and [physics.memory for physics in reused.physics] == [physics.memory for physics in self.physics]
        )
        return reused if serves else None


def place(job: Job, make_domain: Callable[[], Domain]) -> Placement:
    """Read the shots, choose the device, and locate the shots in the domain that `make_domain` gives."""
    for listing in job.listings:
        earliest_time(listing.config, listing.signals)  # for its checks
    with ThreadPoolExecutor(1) as pool:  # a GPU takes about as long to wake as the mesh takes to check
        chosen = pool.submit(choose_device, job.whole, job.ranks)
        domain = make_domain()
        device, reason, gpu_passed_over = chosen.result()
    device.enter()
    if len(set(job.ranks.allgather(device.kind))) > 1:
        cause = "only some of the ranks have a GPU; give them all one, or ask for cpu"
        raise job.config.error(("solver", "device"), cause)
    free_bytes = free_memory(), device.free_bytes()
    numbers = domain_checksums(domain, job.equations)
    for run in job.earlier:
        run.check_domain(numbers)
    columns = MeshColumns(domain.model)
    # A stored run that has no estimate was accepted by another rule, and may finish.
    shots = place_shots(domain, columns, job.listings, job.strict and not job.predates_tolerances)
    return Placement(job, device, reason, gpu_passed_over, free_bytes, domain, columns, numbers, shots)


def design_for(placement: Placement) -> Design:
    """Find the band of all shots' sources, and size the absorbing layer for that and for their positions."""
    job, domain, shots = placement.job, placement.domain, placement.shots
    band = find_band(job.whole, [signal for shot in shots for signal in shot.forcing.signals])
    sources = np.concatenate([shot.forcing.positions for shot in shots])
    receivers = np.concatenate([shot.receivers.points.positions for shot in shots])
    given = domain.body, placement.columns, band, (sources, receivers)
    design = Design(placement, band, add_layer(*given))
    if not all(run.is_close("layer", design.numbers) for run in job.earlier if run.checkpoint):
        design = Design(placement, band, add_layer(*given, everywhere=False))
    for shot in shots:
        for points in *shot.forcing.points, shot.receivers.points:
            points.keep_out_of(design.layer)
    return design
