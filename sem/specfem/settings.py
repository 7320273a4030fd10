"""Account for every name in a Par_file: it is translated, has no effect on the seismograms, or is refused."""

import re

from sem.errors import InputError
from sem.specfem.case import SpecfemCase
from sem.specfem.parameters import Parameters, lost_equals
from sem.specfem.text import truth

REFUSED_SWITCHES = {
    "APPROXIMATE_OCEAN_LOAD": "an ocean load",
    "GRAVITY": "gravity",
    "INVERSE_FWI_FULL_PROBLEM": "an inversion",
    "COUPLE_WITH_INJECTION_TECHNIQUE": "an injected wave field",
    "MESH_A_CHUNK_OF_THE_EARTH": "a spherical chunk",
    "RECIPROCITY_AND_KH_INTEGRAL": "a Kirchhoff-Helmholtz integral",
    "HAS_FINITE_FAULT_SOURCE": "a fault",
    "AXISYM": "axisymmetry",
    "ATTENUATION_PORO_FLUID_PART": "poroelasticity",
    "ADD_PERIODIC_CONDITIONS": "periodic edges",
    "ACOUSTIC_FORCING": "a forced edge",
    "initialfield": "an initial plane wave",
    "force_normal_to_surface": "a force rotated to the surface",
    "rec_normal_to_surface": "components rotated to the surface",
} | {f"add_Bielak_conditions_{side}": "Bielak's edges" for side in ("bottom", "right", "top", "left")}

ONLY_VALUES = {
    "SIMULATION_TYPE": (1, "an adjoint run"),
    "NOISE_TOMOGRAPHY": (0, "a noise simulation"),
    "NUMBER_OF_SIMULTANEOUS_RUNS": (1, "several runs at once"),
    "anglerec": (0, "rotated components"),
}

OTHER_OUTPUT = """
    SAVE_FORWARD CREATE_SHAKEMAP MOVIE_SURFACE MOVIE_VOLUME OUTPUT_ENERGY COMPUTE_INTEGRATED_ENERGY_FIELD
    output_color_image output_postscript_snapshot output_wavefield_dumps
"""

REPEATING = "nrec xdeb zdeb xfin zfin record_at_surface_same_vertical"

TRANSLATED = """
    NSTEP DT NGNOD MODEL NTSTEP_BETWEEN_OUTPUT_SAMPLE USE_TRICK_FOR_BETTER_PRESSURE STACEY_ABSORBING_CONDITIONS
    ATTENUATION_f0_REFERENCE UTM_PROJECTION_ZONE SUPPRESS_UTM_PROJECTION LTS_MODE USE_LDDRK INCREASE_CFL_FOR_LDDRK
    RATIO_BY_WHICH_TO_INCREASE_IT TOMOGRAPHY_PATH ATTENUATION ANISOTROPY MIN_ATTENUATION_PERIOD MAX_ATTENUATION_PERIOD
    COMPUTE_FREQ_BAND_AUTOMATIC USE_OLSEN_ATTENUATION PML_CONDITIONS PML_INSTEAD_OF_FREE_SURFACE
    STACEY_INSTEAD_OF_FREE_SURFACE BOTTOM_FREE_SURFACE HDUR_MOVIE USE_SOURCES_RECEIVERS_Z USE_FORCE_POINT_SOURCE
    USE_RICKER_TIME_FUNCTION USE_EXTERNAL_SOURCE_FILE USE_SOURCE_ENCODING SAVE_SEISMOGRAMS_DISPLACEMENT
    SAVE_SEISMOGRAMS_VELOCITY SAVE_SEISMOGRAMS_ACCELERATION SAVE_SEISMOGRAMS_PRESSURE SAVE_SEISMOGRAMS_STRAIN
    time_stepping_scheme P_SV ATTENUATION_VISCOELASTIC ATTENUATION_VISCOACOUSTIC N_SLS READ_VELOCITIES_AT_f0 USE_SOLVOPT
    NSOURCES seismotype USER_T0 use_existing_STATIONS nreceiversets PML_BOUNDARY_CONDITIONS NELEM_PML_THICKNESS nbmodels
    TOMOGRAPHY_FILE read_external_mesh mesh_file nodes_coords_file materials_file free_surface_file
    absorbing_surface_file absorbing_cpml_file interfacesfile xmin xmax nx absorbbottom absorbright absorbtop absorbleft
    nbregions
"""

# How the work is shared out, how files look, the tuning of the PML, and the details of what is refused above.
WITHOUT_EFFECT = """
    title NPROC PARTITIONING_TYPE GPU_MODE LOCAL_PATH BROADCAST_SAME_MESH_AND_MODEL setup_with_binary_database
    ADIOS_ENABLED ADIOS_FOR_DATABASES ADIOS_FOR_MESH ADIOS_FOR_FORWARD_ARRAYS ADIOS_FOR_KERNELS
    ADIOS_FOR_UNDO_ATTENUATION HDF5_ENABLED HDF5_FOR_MOVIES HDF5_IO_NODES HDF5_FORMAT ASDF_FORMAT SU_FORMAT
    USE_BINARY_FOR_SEISMOGRAMS WRITE_SEISMOGRAMS_BY_MAIN SAVE_ALL_SEISMOS_IN_ONE_FILE save_ASCII_seismograms
    save_binary_seismograms_single save_binary_seismograms_double SAVE_MESH_FILES SAVE_MODEL SAVE_MOHO_MESH
    PRINT_SOURCE_TIME_FUNCTION NTSTEP_BETWEEN_OUTPUT_INFO NTSTEP_BETWEEN_OUTPUT_SEISMOS NTSTEP_BETWEEN_OUTPUT_ENERGY
    NTSTEP_BETWEEN_FRAMES NTSTEP_BETWEEN_OUTPUT_IMAGES MOVIE_TYPE SAVE_DISPLACEMENT MOVIE_VOLUME_STRESS
    USE_HIGHRES_FOR_MOVIES output_grid_Gnuplot output_grid_ASCII cutsnaps imagetype_JPEG factor_subsample_image
    USE_CONSTANT_MAX_AMPLITUDE CONSTANT_MAX_AMPLITUDE_TO_USE POWER_DISPLAY_COLOR DRAW_SOURCES_AND_RECEIVERS
    DRAW_WATER_IN_BLUE USE_SNAPSHOT_NUMBER_IN_FILENAME imagetype_postscript meshvect modelvect boundvect interpol
    pointsdisp subsamp_postscript sizemax_arrows US_LETTER imagetype_wavefield_dumps use_binary_for_wavefield_dumps
    f0_FOR_PML ROTATE_PML_ACTIVATE ROTATE_PML_ANGLE K_MIN_PML K_MAX_PML damping_change_factor_acoustic
    damping_change_factor_elastic PML_PARAMETER_ADJUSTMENT
    UNDO_ATTENUATION_AND_OR_PML NT_DUMP_ATTENUATION NO_BACKWARD_RECONSTRUCTION SAVE_SEISMOGRAMS_IN_ADJOINT_RUN
    NTSTEP_BETWEEN_READ_ADJSRC READ_ADJSRC_ASDF ANISOTROPIC_KL SAVE_TRANSVERSE_KL ANISOTROPIC_VELOCITY_KL
    APPROXIMATE_HESS_KL save_ASCII_kernels NTSTEP_BETWEEN_COMPUTE_KERNELS SEP_MODEL_DIRECTORY TOPOGRAPHY
    OLSEN_ATTENUATION_RATIO INJECTION_TECHNIQUE_TYPE TRACTION_PATH FKMODEL_FILE Q0_poroelastic freq0_poroelastic
    noise_source_time_function_type write_moving_sources_database PERIODIC_HORIZ_DIST axial_elements_file
    acoustic_forcing_surface_file tangential_detection_curve_file
"""

KNOWN = {*REFUSED_SWITCHES, *ONLY_VALUES, *f"{OTHER_OUTPUT} {REPEATING} {TRANSLATED} {WITHOUT_EFFECT}".split()}


def screen_settings(case: SpecfemCase) -> None:
    """Refuse the settings that cannot be imported, and note those that are repeated or not carried over."""
    parameters = case.parameters
    for name, what in REFUSED_SWITCHES.items():
        if parameters.on(name):
            raise parameters.refusal(name, what)
    for name, (value, what) in ONLY_VALUES.items():
        if parameters.real(name, value) != value:
            raise parameters.refusal(name, what)
    if "MODEL" in parameters and parameters["MODEL"].name().lower() != "default":
        raise parameters.refusal("MODEL", "a model in place of the listed materials")
    if faults := case.find("Par_file_faults"):
        raise InputError(f"{faults}: this file switches on dynamic or kinematic faults, which cannot be imported")

    _refuse_unknown(parameters)
    for name, (first, *later) in parameters.values.items():
        if name not in REPEATING.split() and any(line.text != first.text for line in later):
            case.trap(f"{name} is set more than once. The first counts: {first.text}, on line {first.number}.")
    if others := [name for name in OTHER_OUTPUT.split() if parameters.on(name)]:
        case.translated(f"Only seismograms are carried over, not {', '.join(others)}. See the keys under output.")


def _refuse_unknown(parameters: Parameters) -> None:
    """Refuse an unknown name unless it is off or zero, since it may be misspelt or belong to another version."""
    by_lower_case = {name.lower(): name for name in KNOWN}
    for line in parameters.remarks:
        if re.split(r"\W", line.text)[0] in KNOWN - set(WITHOUT_EFFECT.split()) - parameters.values.keys():
            raise lost_equals(line)
    unknown = {}
    for name, (first, *_) in parameters.values.items():
        if name in KNOWN or not first.words:
            continue
        if (known := by_lower_case.get(name.lower())) and known not in parameters:
            raise first.error(f"{name} is spelt {known}; correct it")
        switch = truth(first.word())
        if switch:
            raise first.error(f"{name} is switched on, and the importer does not know what it does")
        if switch is None and not (first.numbers and first.real() == 0):
            unknown[name] = first
    if unknown:
        settings = ", ".join(f"{name} = {line.text}" for name, line in unknown.items())
        raise next(iter(unknown.values())).error(
            f"the importer does not know what these do: {settings}. Give each its name in SPECFEM3D 4.1 or "
            "SPECFEM2D 8.1, or put # before those that do not change the seismograms"
        )
