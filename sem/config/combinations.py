"""Rules between keys that lie in different sections."""

from typing import Protocol

from sem.config.acquisition import Source
from sem.config.medium import Attenuation, Material, Strengths
from sem.config.outputs import Output
from sem.config.receivers import Receiver
from sem.config.values import InvalidValueError


class Sections(Protocol):
    """The parts of a `Config` that these rules read."""

    @property
    def sources(self) -> tuple[Source, ...]: ...

    @property
    def receivers(self) -> tuple[Receiver, ...]: ...

    @property
    def materials(self) -> tuple[Material, ...]: ...

    @property
    def attenuation(self) -> Attenuation | None: ...

    @property
    def output(self) -> Output: ...

    @property
    def polarization(self) -> str: ...

    @property
    def dimension(self) -> int: ...


def check_polarization(config: Sections) -> None:
    """Refuse the sources, materials, receivers and outputs that do not fit the run's P-SV or SH waves."""
    antiplane = config.polarization == "sh"
    if config.dimension == 3:
        if antiplane:
            raise InvalidValueError("only a 2-D run can keep SH waves apart; leave this key out in 3-D", "polarization")
        return
    for index, source in enumerate(config.sources):
        for key, value in source.moment_tensor or ():
            # yy drives neither wave, but an explosion in a fluid may spell it out.
            if (
                value
                and key not in (("xy", "yz") if antiplane else ("xx", "zz", "xz"))
                and not _is_explosion(config, index, key)
            ):
                cause = (
                    "SH waves have the components xy and yz only"
                    if antiplane
                    else "a 2-D run has the axes x and z and no y, unless it has polarization: sh"
                )
                raise InvalidValueError(cause, "sources", index, "moment_tensor", key)
        if antiplane and source.pressure:
            raise InvalidValueError(
                "SH waves have no pressure; give a force or a moment tensor", "sources", index, "pressure"
            )
        if antiplane and source.force and len(source.force) != 1:
            raise InvalidValueError("for SH waves it is one number, the force along y", "sources", index, "force")
    if not antiplane:
        return
    for index, material in enumerate(config.materials):
        if material.fluid:
            raise InvalidValueError("a fluid carries no SH waves; leave it out of the mesh", "materials", index, "vs")
        if material.qkappa and not material.qmu:
            raise InvalidValueError("SH waves feel only qmu, which is missing", "materials", index, "qkappa")
    for index, receiver in enumerate(config.receivers):
        if receiver.fibre:
            raise InvalidValueError("SH waves do not stretch a fibre in the plane", "receivers", index, "fibre")
    if "pressure" in config.output.quantities:
        raise InvalidValueError("SH waves have no pressure", "output", "quantities")
    for index, series in enumerate(config.output.snapshots):
        if "pressure" in series.quantities:
            raise InvalidValueError("SH waves have no pressure", "output", "snapshots", index, "quantities")


def _is_explosion(config: Sections, index: int, key: str) -> bool:
    """Return whether `key` is the yy of a moment tensor with xx = yy = zz, in a P-SV run."""
    tensor = config.sources[index].moment_tensor
    return config.polarization != "sh" and key == "yy" and tensor is not None and tensor.xx == tensor.yy == tensor.zz


def check_materials(config: Sections) -> None:
    """Refuse materials that lack a key which the polarization needs, or whose Q does not fit `attenuation`."""
    relaxation_count = len(config.attenuation.relaxation_times or ()) if config.attenuation else 0
    for index, material in enumerate(config.materials):
        qualities = material.qualities
        if config.polarization != "sh" and not material.model:  # a model is checked once it has been read
            if material.vp is None and not material.stiffness:
                raise InvalidValueError("the key 'vp' is missing", "materials", index)
            if "qs" in qualities and "qp" not in qualities:
                raise InvalidValueError(
                    "it needs qp beside it; for loss in shear alone, give qmu", "materials", index, "qs"
                )
        for key, value in qualities.items():
            if not config.attenuation:
                cause = "Q needs the frequency at which the speeds hold; add attenuation: {reference_frequency: ...}"
                raise InvalidValueError(cause, "materials", index, key)
            if isinstance(value, Strengths) and len(value.strengths) != relaxation_count:
                cause = f"has {len(value.strengths)} entries, but attenuation.relaxation_times has {relaxation_count}"
                raise InvalidValueError(cause, "materials", index, key, "strengths")
