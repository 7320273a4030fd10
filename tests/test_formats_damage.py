"""Every text format as other programs save it, and damaged at random."""

import random
import re

import pytest
from test_formats_samples import CMT, FORCE, PATH_CSV, SOURCE_CSV, SRF, STATION_CSV, STATIONS, plain, saved

from sem.errors import InputError
from sem.formats import read_path, read_sources, read_stations

FORMATS = pytest.mark.parametrize(
    ("reader", "text"),
    [
        pytest.param(read_stations, STATIONS, id="STATIONS"),
        pytest.param(read_stations, STATION_CSV, id="station-csv"),
        pytest.param(read_sources, CMT * 2, id="CMTSOLUTION"),
        pytest.param(read_sources, FORCE * 2, id="FORCESOLUTION"),
        pytest.param(read_sources, SOURCE_CSV, id="source-csv"),
        pytest.param(read_sources, SRF, id="SRF"),
        pytest.param(read_path, PATH_CSV, id="path"),
    ],
)
NUMBER = re.compile(r"(?<![^\s,])-?\d+\.\d+(?:e[-+]\d+)?(?![^\s,])")


def respellings(text):
    yield text.replace("\n", "\r\n"), "utf-8-sig"
    yield text.replace("\n", "\r").rstrip(), "utf-16"
    yield re.sub(" +", "\t", text), "utf-8"
    yield "\n# Résumé: 2, 3\n" + text.replace("\n", " ! checked\n\n  # more: 1\n"), "cp1252"
    yield re.sub(r"(?<=\d)[eE](?=[-+]\d)", "D", text), "utf-8"


def outcome(reader, path):
    try:
        return plain(reader(path))
    except InputError as error:
        assert str(path) in str(error)
        return None


@FORMATS
def test_respelling_changes_nothing(tmp_path, reader, text):
    expected = plain(reader(saved(tmp_path, text)))
    for respelled, encoding in respellings(text):
        assert plain(reader(saved(tmp_path, respelled, encoding=encoding))) == expected


def test_respelling_reference_files_changes_nothing(tmp_path, reference):
    for pattern, reader in (("STATIONS*", read_stations), ("*SOLUTION*", read_sources)):
        for path in (reference / "files").glob(pattern):
            expected = plain(reader(path))
            for respelled, encoding in respellings(path.read_text()):
                assert plain(reader(saved(tmp_path, respelled, encoding=encoding))) == expected


@FORMATS
def test_a_spoiled_number_never_gives_another_value(tmp_path, reader, text):
    expected, chance = plain(reader(saved(tmp_path, text))), random.Random(0)
    # The CMT header's seconds are followed by numbers that are not used, so their loss cannot always be seen.
    numbers = [match for match in NUMBER.finditer(text) if match[0] != "25.90"]
    for number in chance.choices(numbers, k=80):
        junk = chance.choice(["", "nan", "inf", "1e999", "1.2.3", "1_0", "#N/A", "****", "1,5,", "--1", "٣", "4 5"])
        damaged = text[: number.start()] + junk + text[number.end() :]
        assert outcome(reader, saved(tmp_path, damaged)) in (None, expected), damaged


@FORMATS
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_damage_gives_a_result_or_our_own_error(tmp_path, reader, text):
    chance = random.Random(1)
    pieces = [*'0-.e,;:"#<\t\n \0é²', "", "", "9" * 30, "e-320", "POINTS", "PLANE 1", text[:40]]
    for _ in range(120):
        damaged = text
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(damaged) + 1)
            damaged = damaged[:start] + chance.choice(pieces) + damaged[start + chance.choice([0, 1, 5, 40, 999]) :]
        outcome(reader, saved(tmp_path, damaged))
