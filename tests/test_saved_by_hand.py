"""Remarks, extra columns and other spellings give the clean file's result, or a refusal where they could matter."""

import re

import pytest
from damage import clean_result, outcome
from test_formats_samples import CMT, FORCE, SOURCE_CSV, STATION_CSV, STATIONS, assert_refused, plain, saved
from test_text_damage import FORMATS

import sem
from sem.errors import InputError
from sem.io.acquisition import read_sources, read_stations
from sem.io.acquisition.function_tables import read_table

SPECFEM_MESHES = [
    f"{dimension}-D {name}" for dimension in (2, 3) for name in ("nodes", "cells", "materials", "surface")
]
FORTRAN = ["STATIONS", "STATIONS with a count", "time function of a solution", *SPECFEM_MESHES]
OTHERS = ["YAML", "YAML marine", "--set", "CMTSOLUTION", "FORCESOLUTION", "station CSV", "SRF", "nd", "tvel"]
OTHERS += ["Gmsh 2.2", "Gmsh 4.1", "Abaqus", "VTK 4.2", "VTK 5.1", "VTU", "XDMF", "Medit"]


def assert_unchanged(folder, name, change):
    sample = FORMATS[name]
    clean = clean_result(sample, folder)
    assert change(sample.text) != sample.text
    assert outcome(sample, folder, change(sample.text)) == clean


@pytest.mark.slow
@pytest.mark.parametrize("name", FORTRAN + OTHERS)
def test_no_break_spaces(tmp_path, name):
    assert_unchanged(tmp_path, name, lambda text: text.replace(" ", "\xa0").replace("\n", "\u202f\n"))


@pytest.mark.parametrize("name", [*FORTRAN, "nd", "tvel"])
def test_words_after_each_row(tmp_path, name):
    assert_unchanged(tmp_path, name, lambda text: text.replace("\n", " checked, by hand\n"))


@pytest.mark.parametrize("name", ["STATIONS", "time function of a solution", "3-D nodes", "3-D cells", "3-D materials"])
def test_more_numbers_in_every_row(tmp_path, name):
    assert_unchanged(tmp_path, name, lambda text: re.sub(r"(?m)^(.*\S +\S.*)$", r"\1 7 12", text))


@pytest.mark.parametrize("name", ["nd", "tvel"])
@pytest.mark.parametrize(("separator", "mark"), [(";", "."), (";", ","), ("\t", ","), (" ", ","), (",", ".")])
def test_layers_from_a_spreadsheet(tmp_path, name, separator, mark):
    assert_unchanged(tmp_path, name, lambda text: text.replace(".", mark).replace(" ", separator))


def test_layers_with_two_decimal_marks(tmp_path):
    found = outcome(FORMATS["nd"], tmp_path, FORMATS["nd"].text.replace("5.75", "5,75"))
    assert isinstance(found, InputError) and "line 2: it has a decimal comma, but line 1 has a point" in str(found)


@pytest.mark.parametrize("text", [CMT, FORCE], ids=["CMT", "FORCE"])
@pytest.mark.parametrize("remark", [" from the catalogue, 2011", ", as given", "! tight", " 0=Gaussian"])
def test_words_after_the_values_of_a_solution(tmp_path, text, remark):
    clean = plain(read_sources(saved(tmp_path, text)))
    changed = re.sub(r"(?m)^(?!event)(.*:.*\d)$", rf"\1{remark}", text)
    assert changed != text and plain(read_sources(saved(tmp_path, changed))) == clean


@pytest.mark.parametrize(
    ("label", "right", "wrong"),
    [("depth", "km", "m"), ("longitude", "E", "W"), ("Mrr", "dyne-cm", "N m"), ("Mtt", "(best)", "x 10^7")],
)
def test_a_word_that_changes_a_value_is_refused(tmp_path, label, right, wrong):
    def followed_by(words):
        return saved(tmp_path, re.sub(rf"(?m)^({label}:.*)$", rf"\1 {words}", CMT))

    assert plain(read_sources(followed_by(right))) == plain(read_sources(saved(tmp_path, CMT)))
    assert_refused(read_sources, followed_by(wrong), f"'{wrong}' follows")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("A XX 1 2 0 0.5 km\n", "'km' follows"),
        ("A XX 1\xa0200 300 0 0\n", "thousands"),
        ("A XX 00 34.1 -118.2 300 0\n", "location code"),
        (STATIONS.replace("12.5", "12 500"), "has 7 columns"),
    ],
)
def test_stations_whose_extra_words_could_matter(tmp_path, text, cause):
    assert_refused(read_stations, saved(tmp_path, text), cause)


def test_a_place_name_after_a_station_is_no_direction(tmp_path):
    assert read_stations(saved(tmp_path, "A XX 1 2 0 5 South Pole\nB XX 1 3 0 5 m\n")).where.depth.tolist() == [5, 5]


def with_column(text, heading, value="3"):
    head, *rows = text.splitlines()
    return "\n".join([f"{head},{heading}", *(f"{row},{value}" for row in rows)])


@pytest.mark.parametrize("heading", ["sensor", "Vs30 (m/s)", "start_date", "water depth", "id", "name", "note_dip"])
@pytest.mark.parametrize("prefix", ["", "# "])
def test_extra_columns_of_stations(tmp_path, heading, prefix):
    clean = plain(read_stations(saved(tmp_path, STATION_CSV)))
    assert plain(read_stations(saved(tmp_path, prefix + with_column(STATION_CSV, heading)))) == clean


@pytest.mark.parametrize("heading", ["place", "nst", "gap", "rms", "net", "updated", "depthError", "strike2", "ml"])
def test_extra_columns_of_a_catalogue(tmp_path, heading):
    clean = read_sources(saved(tmp_path, SOURCE_CSV))
    found = read_sources(saved(tmp_path, with_column(SOURCE_CSV, heading)))
    assert [each.moment_tensor for each in found.sources] == [each.moment_tensor for each in clean.sources]


@pytest.mark.parametrize("heading", ["dpeth", "dept", "Sensor depth", "depth_fathoms", "zz", "height", "azimuth"])
def test_columns_of_stations_that_could_matter(tmp_path, heading):
    assert_refused(read_stations, saved(tmp_path, with_column("name,x,y\nA,1,2", heading)), repr(heading), "note_")


@pytest.mark.parametrize("heading", ["fzz", "fz_lbf", "dealy", "half_duration", "Frequency (Hz)", "amplitude", "t0"])
def test_columns_of_sources_that_could_matter(tmp_path, heading):
    assert_refused(read_sources, saved(tmp_path, with_column("x,z,fx\n1,2,3", heading)), repr(heading))


def test_only_a_moment_magnitude_gives_a_moment(tmp_path):
    text = "x,y,depth_m,strike,dip,rake,mag,magType\n0,0,900,0,90,0,5.0,mww\n"
    assert read_sources(saved(tmp_path, text)).sources[0].moment_tensor["xy"] == pytest.approx(10**16.6)
    assert_refused(read_sources, saved(tmp_path, text.replace("mww", "ml")), "line 2", "'ml'")


def test_a_magnitude_beside_a_tensor_must_agree(tmp_path):
    text = "x,y,depth_m,mxy,mw\n0,0,900,4e16,5.0\n"
    assert read_sources(saved(tmp_path, text)).sources[0].moment_tensor["xy"] == 4e16
    assert_refused(read_sources, saved(tmp_path, text.replace("4e16", "4e23")), "contradicts", "Mw 9.67")


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("0 0 at rest, still\n0.5 1.5\n1 -2 end\n", None),
        ("0,0 0,0 7\n0,5 1,5 7\n1,0 -2,0 7\n", None),
        ("time (s),force (N),force_error,flag\n0,0,0.1,ok\n0.5,1.5,0.2,ok\n1,-2,0.1,clipped\n", None),
        ("# t value count\n0 0 4\n0.5 1.5 5\n1 -2 9\n", None),
        (",time,value\n0,0,0\n1,0.5,1.5\n2,1,-2\n", None),
        ("t;fx;fz\n0;0;0\n0,5;9;1,5\n1;3;-2\n", 3),
        ("0\xa00\n0.5\xa01.5\n1\xa0-2\n", None),
    ],
)
def test_extra_columns_of_a_time_function(tmp_path, text, column):
    assert read_table(saved(tmp_path, text), column) == ([0, 0.5, 1], [0, 1.5, -2])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t,fx,fz\n0,0,0\n0.5,9,1.5\n", "'column: 2'"),
        ("0 0 0\n0.5 9 1.5\n", "'column: 2'"),
        ("1 0 0\n2 0.5 0\n3 1 0\n", "the row's number"),
        ("error,value,time\n0.1,0,0\n0.2,3,2\n", "time in column 3"),
        ("time (ms),value\n0,0\n5,1\n", "convert it to seconds"),
        ("0,0,ok\n0.5,,3\n", "expected two finite numbers"),
    ],
)
def test_a_time_function_whose_columns_are_in_doubt(tmp_path, text, cause):
    assert_refused(read_table, saved(tmp_path, text), cause)


def test_a_no_break_space_stays_in_the_name_of_a_file(tmp_path):
    text = FORMATS["YAML"].text + "geography: {latitude: 1, longitude: 2}\n"
    text = re.sub(r"(?ms)^receivers:.*?(?=^\w)", "receivers: [{file:\xa0my\xa0list.csv}]\n", text)
    saved(tmp_path, STATION_CSV, "my\xa0list.csv")
    assert sem.load_config(saved(tmp_path, text, "run.yaml")).receivers[0].file.name == "my\xa0list.csv"


@pytest.mark.parametrize(
    ("headings", "first", "second"),
    [
        ("date,hour", "2020-01-01,3", "2020-01-01,4"),
        ("date,Uhrzeit", "2020-01-01,03:04:05", "2020-01-01,03:04:09"),
        ("time,t0", "2020-01-01T00:00:00,0", "2020-01-01T00:00:00,3"),
        ("time,ms", "2020-01-01T00:00:00,0", "2020-01-01T00:00:00,300"),
        ("delay,day", "0,1", "0,2"),
        ("trup", "0", "3"),
        ("fired (s)", "0", "3"),
    ],
)
def test_a_column_that_times_the_sources_is_not_passed_over(tmp_path, headings, first, second):
    path = saved(tmp_path, f"x,y,z,fz,{headings}\n0,0,0,1,{first}\n9,0,0,1,{second}\n")
    assert_refused(read_sources, path, "when each source acts", repr(headings.split(",")[-1]))


def test_the_spare_columns_of_a_catalogue_are_passed_over(tmp_path):
    rows = "".join(f"0,0,0,1,2020-01-01T00:00:0{second},2020,{second},5.1,0.3,2021-0{second}-01\n" for second in (1, 4))
    path = saved(tmp_path, "x,y,z,fz,time,year,second,Ms,rms_s,updated\n" + rows)
    assert [source.delay for source in read_sources(path).sources] == [0, 3]


@pytest.mark.parametrize("heading", ["stdp", "TVD (m)", "borehole", "d"])
def test_another_word_for_a_missing_depth_is_not_passed_over(tmp_path, heading):
    assert_refused(read_stations, saved(tmp_path, f"name,x,y,{heading}\nA,1,2,100\n"), "may stand for the depth")
    assert read_stations(saved(tmp_path, f"name,x,y,depth,{heading}\nA,1,2,7,100\n")).where.depth == [7]


def test_a_time_function_is_not_taken_from_a_column_of_row_numbers(tmp_path):
    path = saved(tmp_path, "time,index,ricker\n0,0,0\n0.1,1,5\n0.2,2,0\n")
    assert_refused(read_table, path, "column 2 or column 3")
    assert read_table(path, column=3)[1] == [0, 5, 0]
