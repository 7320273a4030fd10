"""From a case folder to a configuration, section by section."""

from pathlib import Path
from typing import Any

from sem.config.loading import load_config
from sem.errors import InputError
from sem.io.meshes import write_mesh
from sem.output.staging import check_replaceable, staged
from sem.specfem.boundaries import translate_boundaries
from sem.specfem.case import DEGREE, SpecfemCase
from sem.specfem.materials import check_pressure, translate_materials
from sem.specfem.model import SpecfemModel
from sem.specfem.model_2d import read_model_2d
from sem.specfem.model_3d import read_model_3d
from sem.specfem.points import account_for_moves
from sem.specfem.settings import screen_settings
from sem.specfem.sources_2d import read_sources_2d
from sem.specfem.sources_3d import read_sources_3d
from sem.specfem.stations import recorded_quantities, translate_stations
from sem.specfem.time_axis import Steps, choose_stepping, read_steps, time_section
from sem.specfem.writing import Imported, config_text, write_tables


def import_specfem(
    folder: str | Path, config: str | Path, *, overwrite: bool = False, fit_to_mesh: bool = False
) -> Imported:
    """Write a configuration that gives the seismograms of a SPECFEM3D or SPECFEM2D case folder, on the same clock.

    A mesh that had to be built, and tables of time functions, go beside it. Files are replaced only with `overwrite`.
    Sources and stations outside the mesh are refused. With `fit_to_mesh` they are moved or dropped as in SPECFEM.
    """
    config = Path(config)
    if config.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{config}: the configuration's name must end in .yaml or .yml")
    check_replaceable([config], None, overwrite)
    case = SpecfemCase.open(Path(folder))
    screen_settings(case)
    model = (read_model_3d if case.dimension == 3 else read_model_2d)(case)
    steps = read_steps(case, model)
    content = _translate(case, model, steps, fit_to_mesh)

    written: list[Path] = []
    with staged(config.parent, written, None, overwrite) as stage:
        content["mesh"]["file"] = model.folder or stage / f"{config.stem}_mesh.vtu"
        write_tables(content["sources"], stage, config.stem)
        try:
            load_config(content)
            content["time"] |= choose_stepping(case, model, steps, content)
        except InputError as error:
            cause = str(error).replace(str(stage), str(config.parent))
            raise InputError(f"{case.parameters.path}: the case translates to a run that is refused: {cause}") from None
        if not model.folder:
            write_mesh(model.mesh, content["mesh"]["file"])
        (stage / config.name).write_text(config_text(case, content, stage, config.parent), encoding="utf-8")
    return Imported(config, written, case.conventions, case.traps)


def _translate(case: SpecfemCase, model: SpecfemModel, steps: Steps, fit_to_mesh: bool) -> dict[str, Any]:
    quantities = recorded_quantities(case)
    sources = (read_sources_3d if case.dimension == 3 else read_sources_2d)(case, model, steps)
    receivers, stations = translate_stations(case, model)
    account_for_moves(case, fit_to_mesh)
    if "pressure" in quantities:
        check_pressure(model, stations.cells)
    if case.parameters.on(trick := "USE_TRICK_FOR_BETTER_PRESSURE"):
        if quantities != ["pressure"] or not stations.in_fluid.all():
            raise case.parameters.refusal(trick, "a second derivative of all but the pressure in a fluid")
        case.translated(f"{trick} gives the same pressure, and needs no key.")

    content: dict[str, Any] = {"mesh": {"file": None, "degree": DEGREE}}
    if case.antiplane:
        content["polarization"] = "sh"
    content |= translate_materials(case, model, sources.frequency)
    content["boundaries"] = translate_boundaries(case, model)
    if "absorbing" in content["boundaries"].values() and (sources.points.in_layer.any() or stations.in_layer.any()):
        case.trap("A source or station lies in the PML, where SPECFEM damps it. Here a layer is added outside instead.")
        content["absorbing_layer"] = {"type": "graded"}
    time, interval = time_section(case, steps, sources.start)
    case.translated("SPECFEM runs a source that its mesh cannot resolve, so allow_unresolved is on.")
    return content | {
        "time": time,
        "output": {"quantities": quantities, "interval": interval},
        "solver": {"allow_unresolved": True},
        "sources": sources.entries,
        "receivers": receivers,
    }
