"""What the headers of observations say about their times, directions and units is applied, or else refused."""

from dataclasses import replace

import numpy as np
import pytest
from test_misfits import AZIMUTHS, NAMES, configure, layout_of, times
from test_observed import ORIGIN, SYNTHETIC, TIME, expected, field_data, measured, refused, signal, write

import sem
from sem.errors import InputError
from sem.inversion.measuring import Observations

obspy = pytest.importorskip("obspy")
pytestmark = pytest.mark.filterwarnings("ignore:(CREATING|Sample spacing|Many companies)")

ZERO = obspy.UTCDateTime(ORIGIN)
WHOLE_SECOND = ORIGIN.replace(microsecond=0)
FIRST = {"units": "m", "receivers": ["XX.A"]}
TURNED = {"BHN": (40, 0), "BHE": (130, 0), "BHZ": (0, 90)}
NUMBERED = {"BH1": (200, 0), "BH2": (110, 0), "BHZ": (0, -90)}
OBLIQUE = {"BH1": (0, -35), "BH2": (120, -35), "BH3": (235, -30)}
USUAL = {"BHN": (0, 0), "BHE": (90, 0), "BHZ": (0, -90)}


def segy(tmp_path, time=TIME, origin=None, **changes):
    """Our own export, as a user reads and names it."""
    date = {"origin_time": origin.isoformat()} if origin else {}
    result = write(tmp_path / "data.h5", time, **date, **changes)
    sem.export(result, tmp_path / "data.sgy", tell=lambda note: None, overwrite=True)
    stream = obspy.read(tmp_path / "data.sgy", format="SEGY")
    for index, trace in enumerate(stream):
        trace.id = f"{NAMES[index // 3]}..BH{'ENZ'[index % 3]}"
    return stream


@pytest.mark.parametrize("time", [TIME, times(0.0102)], ids=["whole ms", "scaled"])
@pytest.mark.parametrize("origin", [None, WHOLE_SECOND, ORIGIN])
def test_the_delay_of_segy_counts_once(tmp_path, time, origin):
    stream = segy(tmp_path, time, origin)
    assert measured(stream, origin)[0] == measured(stream)[0] == expected()
    for trace in stream:
        trace.stats.starttime += time[0]
    assert measured(stream, origin)[0] == expected()
    stream.trim(stream[0].stats.starttime + 0.3)
    assert measured(stream, origin)[0] == expected()


def test_segy_that_was_trimmed_or_dated_anew(tmp_path):
    stream = segy(tmp_path, times(start=-2))
    start = stream[0].stats.starttime
    assert measured(stream.slice(start + 1))[0] == expected()
    assert measured(stream.slice(None, start + 9), window=[1, 6])[0] == expected(window=[1, 6])
    refused(stream.slice(start + 1, start + 7), "delay recording time of -2 s", window=[1, 4])
    for first, is_clear in (ZERO, True), (ZERO - 2, True), (ZERO - 2.5, False):
        for trace in stream:
            trace.stats.starttime = first
        if is_clear:
            assert measured(stream, ORIGIN)[0] == expected()
        else:
            refused(stream, "delay recording time of -2 s", ORIGIN)


def test_other_facts_in_segy_headers(tmp_path):
    refused(segy(tmp_path, quantity="velocity"), "holds values in m/s", units="m")
    refused(segy(tmp_path, times(start=0), ORIGIN), "only whole seconds, and time zero is 0.25 s later", ORIGIN)
    for field, value, message in [
        ("trace_identification_code", 2, "XX.A..BHE is dead"),
        ("scalar_to_be_applied_to_times", 7, "time scalar"),
    ]:
        stream = segy(tmp_path)
        stream[0].stats.segy.trace_header[field] = value
        refused(stream, message)
    stream = segy(tmp_path)
    stream[0].stats.delta, stream[0].stats.segy.trace_header.sample_interval_in_ms_for_this_trace = 1, 0
    refused(stream, "no sample interval")
    stream = segy(tmp_path)
    stream.stats.binary_file_header.impulse_signal_polarity = 1
    refused(stream, "XX.A..BHZ has reversed polarity")


def test_the_delay_of_seismic_unix_and_seg2(tmp_path):
    stream = field_data(obspy)
    for trace in stream:
        trace.data, trace.stats.starttime = trace.data.astype(np.float32), obspy.UTCDateTime(WHOLE_SECOND)
        trace.stats.su = {"trace_header": {"delay_recording_time": -600}}
    stream.write(tmp_path / "data.su", "SU")
    unix = obspy.read(tmp_path / "data.su", "SU")
    for read, trace in zip(unix, stream, strict=True):
        read.id = trace.id
        del trace.stats.su
        trace.stats.seg2 = {"DELAY": "-0.600", "ACQUISITION_DATE": "01/MAR/2024", "ACQUISITION_TIME": "12:30:05"}
    for observed in unix, stream:
        assert measured(observed, units="m")[0] == measured(observed, ORIGIN, units="m")[0] == expected()


def sensed(axes, location="00", sac=False):
    """The first receiver's motion, as channels with these azimuths and dips record it."""
    stream = obspy.Stream()
    east, north, up = signal(TIME)[0]
    for channel, (azimuth, dip) in axes.items():
        level = north * np.cos(np.radians(azimuth)) + east * np.sin(np.radians(azimuth))
        stream += obspy.Trace(level * np.cos(np.radians(dip)) - up * np.sin(np.radians(dip)))
        stream[-1].stats.update({"starttime": ZERO + TIME[0], "delta": 0.02})
        stream[-1].id = f"XX.A.{location}.{channel}"
        if sac:
            stream[-1].stats.sac = {"cmpaz": azimuth, "cmpinc": dip + 90, "kcmpnm": channel}
    return stream


def inventory(*epochs):
    """Each epoch is its axes, its location code, and its start and end in seconds from the origin."""
    classes = obspy.core.inventory
    channels = [
        classes.Channel(code, location, 0, 0, 0, 0, *angles, start_date=ZERO + start, end_date=ZERO + end)
        for axes, location, start, end in epochs
        for code, angles in axes.items()
    ]
    return classes.Inventory([classes.Network("XX", [classes.Station("A", 0, 0, 0, channels=channels)])])


def attached(stream, *epochs):
    stream.inventory = inventory(*epochs)
    return stream


def with_station_file(stream, path, **keys):
    config = configure(term := FIRST | keys)
    layout = replace(layout_of(config, TIME, origin=ORIGIN), config=configure(term, receivers=[{"file": path}]))
    return Observations(config, stream).measure(layout)({"displacement": SYNTHETIC})[0]


@pytest.mark.parametrize("axes", [TURNED, NUMBERED, OBLIQUE, USUAL])
@pytest.mark.parametrize("components", [["x", "y", "z"], ["t", "r"], ["z"]])
def test_channels_are_rotated_by_their_orientations(axes, components):
    right = expected(receivers=["XX.A"], components=components)
    term = FIRST | {"components": components}
    assert measured(attached(sensed(axes), (axes, "00", -99, 99)), ORIGIN, **term)[0] == right
    term |= {"already_rotated": False} if axes is TURNED else {}
    assert measured(sensed(axes, sac=True), ORIGIN, **term)[0] == right


@pytest.mark.parametrize("file_format", ["STATIONXML", "STATIONTXT"])
def test_the_epoch_and_the_location_choose_the_orientation(tmp_path, file_format):
    epochs = (USUAL, "00", -999, -99), (TURNED, "00", -99, 99), (USUAL, "00", 99, 999), (NUMBERED, "10", -99, 99)
    inventory(*epochs).write(str(path := tmp_path / "stations"), file_format)
    for stream in sensed(TURNED), sensed(NUMBERED, "10"):
        assert with_station_file(stream, path, already_rotated=False) == expected(receivers=["XX.A"])
    with pytest.raises(InputError, match=r"stations has no epoch of XX\.A\.20\.BHE"):
        with_station_file(sensed(TURNED, "20"), path)


def test_traces_that_were_rotated_before_are_not_rotated_again():
    right, axes = expected(receivers=["XX.A"]), NUMBERED | {"BHZ": (0, 90)}
    known = inventory((axes, "00", -99, 99))
    stream = sensed(axes).rotate("->ZNE", inventory=known)
    stream.inventory = known
    assert measured(stream, ORIGIN, **FIRST)[0] == right
    stream = attached(sensed(USUAL), (TURNED, "00", -99, 99))
    assert measured(stream, ORIGIN, already_rotated=True, **FIRST)[0] == right
    stream = sensed(axes, sac=True).rotate("->ZNE", inventory=known)
    refused(stream, "already_rotated", ORIGIN, **FIRST)
    assert measured(stream, ORIGIN, already_rotated=True, **FIRST)[0] == right


def test_only_the_user_can_tell_whether_east_and_north_were_rotated(tmp_path):
    right, known = expected(receivers=["XX.A"]), inventory((TURNED, "00", -99, 99), (NUMBERED, "10", -99, 99))
    known.write(str(path := tmp_path / "stations.xml"), "STATIONXML")
    rotated = sensed(TURNED).rotate("->ZNE", inventory=known, components="ZNE")
    for stream, is_rotated in (sensed(TURNED), False), (rotated, True):
        with pytest.raises(InputError, match=r"azimuth 130°.*already_rotated: false.*already_rotated: true"):
            with_station_file(stream, path)
        assert with_station_file(stream, path, already_rotated=is_rotated) == right
    rotated = sensed(TURNED, sac=True).rotate("->ZNE", inventory=known, components="ZNE")
    refused(rotated, "nothing shows whether it has been rotated", ORIGIN, **FIRST)
    for stream in sensed(NUMBERED, "10"), sensed(NUMBERED, "10").rotate("->ZNE", inventory=known):
        assert with_station_file(stream, path) == right


def test_radial_and_transverse_in_sac():
    term = FIRST | {"components": ["r", "t"]}
    right = expected(receivers=["XX.A"], components=["r", "t"])
    reversed_pair = {"BHR": (AZIMUTHS[0] + 180, 0), "BHT": (AZIMUTHS[0] + 90, 0)}
    assert measured(sensed(reversed_pair, sac=True), ORIGIN, **term)[0] == right
    assert measured(sensed(USUAL, sac=True).rotate("NE->RT", AZIMUTHS[0]), ORIGIN, **term)[0] == right


def test_orientations_that_cannot_be_used():
    placeholders = dict.fromkeys(USUAL, (0, 0))
    for stream, message in [
        (sensed(NUMBERED), "no channels that can be rotated to it; it has BH1, BH2"),
        (sensed(TURNED, sac=True)[1:], r"no component x.* BHE \(azimuth 130°, dip 0°\)"),
        (sensed(NUMBERED | {"BH2": (205, 0)}, sac=True), "no component x"),
        (attached(sensed(USUAL), (placeholders, "00", -99, 99)), "contradicts its code"),
        (attached(sensed(TURNED), (TURNED, "00", -99, -9)), "no epoch of XX.A.00.BHE at 2024-03-01"),
        (attached(sensed(TURNED), (TURNED, "00", -99, 99), (USUAL, "00", -9, 9)), "different orientations"),
        (attached(sensed(USUAL, sac=True), (TURNED, "00", -99, 99)), "by SAC's cmpaz and cmpinc, but"),
    ]:
        refused(stream, message, ORIGIN, already_rotated=False, **FIRST)
    stream = sensed(TURNED, sac=True)
    stream[0].stats.starttime += 0.007
    refused(stream, "not sampled at the same times", ORIGIN, already_rotated=False, **FIRST)


def test_sac_times(tmp_path):
    from obspy.io.sac import SACTrace

    for channel, samples in zip("ENZ", signal(TIME)[0], strict=True):
        trace = SACTrace(data=np.float32(samples), b=4.4, o=5, delta=0.02, knetwk="XX", kstnm="A", kcmpnm=channel)
        trace.nzyear = None
        trace.write(str(tmp_path / f"{channel}.sac"))
    assert measured(tmp_path, **FIRST)[0] == expected(receivers=["XX.A"])


def test_the_interval_of_sac_is_not_rounded(tmp_path):
    sem.export(write(tmp_path / "data.h5", times(0.0020004, -3)), tmp_path / "data.sac", tell=lambda note: None)
    stream = obspy.read(tmp_path / "data.sac/*.sac", "SAC")
    assert stream[0].stats.delta == 0.002
    for observed in stream, stream.slice(obspy.UTCDateTime(-1)):
        assert measured(observed)[0] == expected()


def test_counts_and_calibration():
    stream = field_data(obspy, signal=lambda time: np.rint(1e4 * signal(time)))
    refused(stream, "raw counts", ORIGIN, units="m")
    stream = field_data(obspy)
    stream[0].stats.calib = 1e-9
    refused(stream, "calibration factor of 1e-09", ORIGIN, units="m")
    stream[0].stats.update({"calib": 6e8, "sac": {"scale": 6e8}})  # a sensitivity that has been removed
    assert measured(stream, ORIGIN, units="m")[0] == expected()


def test_a_sensitivity_beside_weak_motion():
    """An accelerometer's 4e5 counts per m/s² stay in SAC's scale, beside displacements of micrometres."""
    stream = field_data(obspy)
    for trace in stream:
        trace.stats.update({"calib": 4e5, "sac": {"scale": 4e5}})
    assert measured(stream, ORIGIN, units="um")[0] == measured(field_data(obspy), ORIGIN, units="um")[0]


def test_processing_changes_the_quantity():
    stream = field_data(obspy)
    for trace in stream:
        trace.stats.sac = {"idep": 50}
        trace.stats.processing = ["ObsPy 1.5.2: remove_response(fig=None::output='DISP'::plot=False)"]
    assert measured(stream, ORIGIN, units="m")[0] == expected()
    refused(stream.differentiate(), "holds velocity, by the steps in its stats.processing", ORIGIN, units="m")
