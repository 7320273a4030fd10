"""Full disks, odd links, and file systems that lack some calls."""

import errno
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from cli_runs import PROGRAM, call, tiny, write_config
from small_runs import cube

import sem
from sem.api import prepare_shots
from sem.output.replacing import check_space

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's calls")
SNAPSHOTS = {"snapshots": [{"type": "volume", "interval": 0.5}]}


def failing(number):
    def fail(*arguments):
        raise OSError(number, os.strerror(number))

    return fail


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def interrupt(path):
    """Leave a result, its snapshots and a checkpoint."""

    def stop(steps):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sem.run(tiny(output=SNAPSHOTS, time={"end": 6}), output=path, progress=stop)
    assert path.with_name(f"{path.name}.checkpoint").joinpath("manifest.npz").exists()


def survey():
    settings = tiny()
    return settings | {"shots": [{"sources": settings["sources"]}] * 2, "sources": []}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return sem.run(tiny(), output=tmp_path_factory.mktemp("plain") / "run.h5")


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=5m", "none", folder]
    if not shutil.which("mount") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("this user cannot mount a file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk, left):
    (disk / "filler").write_bytes(b"")
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - left))


def check_kept_or_replaced(disk, write, sizes):
    """With each amount of free space, `write` must succeed or change nothing. Both must happen."""
    outcomes = set()
    for left in sizes:
        fill(disk, left)
        before = contents(disk)
        try:
            write()
        except sem.SemError:
            assert contents(disk) == before
            outcomes.add("kept")
        else:
            outcomes.add("replaced")
            break
    assert outcomes == {"kept", "replaced"}


@pytest.mark.slow
@pytest.mark.parametrize("has_fallocate", [True, False])
def test_a_full_disk_keeps_the_old_run(small_disk, result, monkeypatch, has_fallocate):
    path = small_disk / "run.h5"
    interrupt(path)
    if not has_fallocate:
        monkeypatch.setattr(os, "posix_fallocate", failing(errno.EOPNOTSUPP))
    simulation = sem.prepare(tiny(output=SNAPSHOTS), output=path, overwrite=True)
    check_kept_or_replaced(small_disk, simulation.run, range(0, 2**20, 2**13))
    assert np.array_equal(sem.load(path).displacement, result.displacement)
    assert {path.name for path in small_disk.iterdir()} == {"filler", "run.h5", "run.volume.vtkhdf"}


@pytest.mark.slow
def test_a_full_disk_keeps_all_old_shots(small_disk):
    settings = survey() | {"receivers": [{"name": "L", "line": {"start": [200, 0], "end": [1700, 0], "count": 129}}]}
    shots = prepare_shots(settings, output=small_disk / "run.h5", overwrite=True)
    shots.run()
    check_kept_or_replaced(small_disk, shots.run, range(0, 3 * 2**20, 2**15))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out.csv", "out.specfem", "out.mseed", "out.sac", "out.sgy", "out.png", "out.vtkhdf"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_full_disk_keeps_old_exports_and_pictures(small_disk, result, name):
    def write(target=small_disk / name):
        if name == "out.png":
            sem.plot(result, output=target, dpi=25, overwrite=True)
        elif name == "out.vtkhdf":
            sem.export_model(result, target, overwrite=True)
        else:
            sem.export(result, target, interval=0.002, overwrite=True)

    if name in ("out.mseed", "out.sac", "out.sgy"):
        pytest.importorskip("obspy")
    write()
    sizes = {path: len(content) for path, content in contents(small_disk).items()}
    check_kept_or_replaced(small_disk, write, [0, sum(sizes.values()) // 2, sum(sizes.values()) - 4096, 2**20])
    assert sizes == {path: path.stat().st_size for path in sizes}


@pytest.mark.slow
def test_a_full_disk_keeps_the_old_gradient_and_is_met_before_the_work(small_disk, tmp_path, result, monkeypatch):
    gradient, path = sem.gradient(tiny(), result), small_disk / "gradient.h5"
    gradient.save(path)
    check_kept_or_replaced(small_disk, lambda: gradient.save(path, True), range(0, 2**21, 2**16))
    assert np.array_equal(sem.load(path).mesh["vs"], gradient.mesh["vs"])
    fill(small_disk, 0)
    monkeypatch.setattr("sem.inversion.evaluation.Objective.prepared_gradient", None)
    said = call("gradient", write_config(tmp_path), "--observed", result.path, "-o", path, "--overwrite", code=2)
    assert "the disk has 0 B free" in said.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mesh.msh", "mesh.vtu"])
def test_a_full_disk_keeps_the_old_mesh(small_disk, name):
    mesh, path = cube(2, 60), small_disk / name
    sem.write_mesh(mesh, path)
    whole = path.read_bytes()
    check_kept_or_replaced(small_disk, lambda: sem.write_mesh(mesh, path), range(0, 2**20, 2**12))
    assert path.read_bytes() == whole


@pytest.mark.parametrize("first_refused", [1, 2, 3, 4])
def test_a_quota_keeps_the_old_run(tmp_path, monkeypatch, first_refused):
    """Each request for space before the replacement is refused in turn."""
    interrupt(tmp_path / "run.h5")
    before, requests = contents(tmp_path), []

    def allocate(*arguments):
        requests.append(arguments)
        if len(requests) >= first_refused:
            failing(errno.EDQUOT)()

    monkeypatch.setattr(os, "posix_fallocate", allocate)
    with pytest.raises(sem.SemError, match="quota"):
        sem.run(tiny(output=SNAPSHOTS), output=tmp_path / "run.h5", overwrite=True)
    assert contents(tmp_path) == before


def test_the_old_runs_space_is_not_counted_on(tmp_path, monkeypatch):
    sem.run_shots(survey(), output=tmp_path / "run.h5")
    before = contents(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=0))
    with pytest.raises(sem.InputError, match=r"has 0 B free.*old output was kept"):
        sem.run_shots(survey(), output=tmp_path / "run.h5", overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("number", [errno.EINVAL, errno.EOPNOTSUPP, errno.ENOSYS])
def test_a_run_needs_no_fallocate_locks_or_fsync(tmp_path, monkeypatch, number):
    for name in "os.posix_fallocate", "os.fsync", "fcntl.flock":
        monkeypatch.setattr(name, failing(number))
    interrupt(tmp_path / "run.h5")
    assert (
        sem.run(tiny(output=SNAPSHOTS, time={"end": 6}), output=tmp_path / "run.h5", resume=True).status == "complete"
    )


def test_a_failing_disk_is_not_taken_for_a_missing_call(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda file: stat.S_ISREG(os.fstat(file).st_mode) and failing(errno.EIO)())
    with pytest.raises(sem.RunError, match="Input/output error"):
        interrupt(tmp_path / "run.h5")


WRITERS = {
    "out.h5": lambda result, path: sem.run(tiny(), output=path, overwrite=True),
    "out.csv": lambda result, path: sem.export(result, path, overwrite=True),
    "out.specfem": lambda result, path: sem.export(result, path, overwrite=True),
    "out.vtkhdf": lambda result, path: sem.export_model(result, path, overwrite=True),
    "out.msh": lambda result, path: sem.write_mesh(cube(2, 2), path),
    "out.png": lambda result, path: sem.plot(result, output=path, dpi=25, overwrite=True),
}


@pytest.mark.parametrize("name", [*list(WRITERS)[:-1], pytest.param("out.png", marks=pytest.mark.slow)])
def test_output_follows_links_and_names_those_that_lead_nowhere(tmp_path, result, name):
    link = tmp_path / name
    for target, cause in (name, "symbolic links"), (f"absent/{name}", "absent does not exist|No such file"):
        link.symlink_to(target)
        with pytest.raises(sem.InputError, match=cause):
            WRITERS[name](result, link)
        link.unlink()
    link.symlink_to(f"elsewhere-{name}")
    for _ in "dangling", "taken":
        WRITERS[name](result, link)
        assert link.is_symlink() and link.exists()
    assert len(list(tmp_path.iterdir())) == 2


def test_checkpoints_follow_a_dangling_link(tmp_path):
    (tmp_path / "run.h5.checkpoint").symlink_to("scratch")
    interrupt(tmp_path / "run.h5")
    assert (tmp_path / "scratch" / "manifest.npz").exists()


def test_a_file_in_the_checkpoints_place_is_refused_at_once(tmp_path):
    (tmp_path / "run.h5.checkpoint").touch()
    with pytest.raises(sem.InputError, match="the checkpoints go here"):
        sem.prepare(tiny(), output=tmp_path / "run.h5")


def test_a_looping_input_is_named(tmp_path):
    (tmp_path / "stations.csv").symlink_to("stations.csv")
    with pytest.raises(sem.InputError, match=r"stations\.csv.*symbolic links"):
        sem.run(tiny(receivers=[{"file": tmp_path / "stations.csv"}]), output=tmp_path / "run.h5")


@pytest.mark.slow
def test_a_log_on_a_full_disk_does_not_stop_the_run(tmp_path):
    with Path("/dev/full").open("w") as log:
        done = subprocess.run([*PROGRAM, "run", write_config(tmp_path)], stdout=log, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and done.stderr.endswith("could not be written: No space left on device\n")
    assert sem.load(tmp_path / "case.h5").status == "complete"


def test_all_the_space_is_tried_only_before_old_files_go(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(os, "posix_fallocate", lambda descriptor, start, size: asked.append(size))
    config = sem.load_config(write_config(tmp_path, output={"file": "run.h5"}))
    check_space([config], 10**8)
    (tmp_path / "run.h5").write_text("an old result")
    check_space([config], 10**8)
    assert asked[0] < 2e7 and asked[1] >= 10**8
