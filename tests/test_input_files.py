"""Files that a run reads at one remove are inputs too."""

from cli_runs import call, tiny, write_config

import sem

FORCE = """FORCE 001
time shift: 0
hdurorf0: 1
latorUTM: 500
longorUTM: 500
depth: 0.3
source time function: 0
factor force source: 1e6
component dir vect source E: 0
component dir vect source N: 0
component dir vect source Z_UP: 1
DATA/pulse.txt  # from the folder above
"""


def test_a_named_time_function_is_spared_and_compared(tmp_path):
    (data := tmp_path / "DATA").mkdir()
    (data / "FORCESOLUTION").write_text(FORCE)
    (pulse := data / "pulse.txt").write_text(rows := "0 0\n0.5 0.1\n1 0.6\n1.5 1\n2 0.6\n2.5 0.1\n3 0\n")
    config = write_config(
        tmp_path,
        mesh={"box": {"x": [0, 1000], "y": [0, 1000], "z": [-1000, 0]}, "elements": [2, 2, 2]},
        boundaries={"all": "rigid"},
        sources=[{"file": "DATA/FORCESOLUTION"}],
        receivers=[{"name": "A", "position": [100, 100, 0]}],
    )
    assert "is an input" in call("run", config, "-o", pulse, "--overwrite", code=2).stderr
    call("run", config)
    export = "export", tmp_path / "case.h5", "--format", "csv", "-o", pulse, "--overwrite"
    assert "is an input" in call(*export, code=2).stderr
    assert pulse.read_text() == rows
    pulse.write_text(rows.replace("0.6", "0.61"))
    assert "the file pulse.txt at sources[0].file" in call("run", config, "--resume", code=2).stderr


def test_a_gzipped_stand_in_is_an_input(tmp_path):
    (packed := tmp_path / "model.xyz.gz").touch()
    assert packed in sem.load_config(tiny(materials=[{"model": tmp_path / "model.xyz"}])).input_files()
