"""One run over many processes."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from conftest import CPU
from full_runs import KINDS, differences, environment, job, launcher, run_job, run_jobs, worst_difference
from small_runs import awkward, config, cube

import sem
from sem.config.loading import dump_config
from sem.driver import gpu_identities
from sem.parallel import launching
from sem.parallel.communicator import share_gpus
from sem.signal.misfit import misfit
from sem.space import geometry
from sem.space.global_numbering import GlobalNumbering

ONE_THREAD = {"device": "cpu", "threads": 1}


@pytest.mark.parametrize(("dimension", "degree"), [(2, 2), (2, 5), (3, 3), (3, 4)])
def test_grid_points_have_one_identity_each(dimension, degree):
    domain = sem.Simulation(
        sem.load_config(config(dimension, {}, mesh={"degree": degree})), awkward(dimension, 4), strict=False
    ).domain
    identities, cells = GlobalNumbering(domain.topology, degree), np.arange(4**dimension)
    numbers, places = identities.of(cells), np.moveaxis(geometry.positions(domain.mesh, cells, degree), 0, -1)
    assert len(np.unique(numbers)) == identities.count == (4 * degree + 1) ** dimension
    table = np.zeros((identities.count, dimension))
    table[numbers] = places
    assert np.abs(table[numbers] - places).max() < 1e-9


def check_ranks_agree(folder, solver, counts, kinds, dimension):
    """Traces and energy agree to 1e-5. So do fields, or else as well as one rank in float32 agrees with float64."""
    for kind in kinds:
        run_job(kind, dimension, solver, folder / f"{kind}.h5")
        run_job(kind, dimension, solver | {"precision": "float64"}, folder / f"{kind}-exact.h5")
    for count in counts:
        said = run_jobs(count, [job(kind, dimension, solver, folder / f"{kind}{count}.h5") for kind in kinds])
        assert "levels 3" in said
        assert count < 3 or any("False" in line for line in said.splitlines() if line.startswith(("sea", "lake")))
        for kind in kinds:
            alone, shared, exact = (folder / f"{kind}{end}.h5" for end in ("", count, "-exact"))
            found, rounding = differences(shared, alone), differences(alone, exact)
            energy = misfit(*(np.array(sem.load(path).energy[1:]) for path in (shared, alone)))
            traces = max(energy, *(value for name, value in found.items() if "receivers/" in name))
            print(kind, dimension, count, f"traces {traces:.1e}, any {max(found.values()):.1e}")
            least = 1e-11 if solver.get("precision") == "float64" else 1e-5
            assert traces < least
            fields = {name: value for name, value in found.items() if "energy/kinetic" not in name}
            assert not {name: value for name, value in fields.items() if not value < max(least, 3 * rounding[name])}
            assert sem.load(shared).attributes["ranks"] == count


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dimension", "counts", "kinds"),
    [
        pytest.param(2, [2], ["rock", "water"], id="2-D on 2"),
        pytest.param(2, [4], ["sea", "lake"], id="2-D on 4"),
        pytest.param(3, [3], ["sea"], id="3-D on 3"),
        pytest.param(2, [2, 3, 4], KINDS, id="2-D on each", marks=pytest.mark.exhaustive),
        pytest.param(3, [2, 4], ["sea"], id="3-D on 2 and 4", marks=pytest.mark.exhaustive),
    ],
)
def test_up_to_four_ranks_agree(tmp_path, dimension, counts, kinds):
    check_ranks_agree(tmp_path, ONE_THREAD, counts, kinds, dimension)


@pytest.mark.slow
@pytest.mark.parametrize("kinds", [KINDS[:2], pytest.param(KINDS[2:], marks=pytest.mark.exhaustive)], ids="-".join)
def test_ranks_with_threads_agree_to_rounding(tmp_path, kinds):
    check_ranks_agree(tmp_path, CPU | {"precision": "float64"}, [3], kinds, 2)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("assembly", "count", "dimension"),
    [("atomics", 2, 3), ("coloring", 3, 2), ("segmented", 4, 2), ("segmented", 3, 3), ("atomics", 4, 3)],
)
def test_ranks_that_share_a_gpu_agree(tmp_path, assembly, count, dimension):
    check_ranks_agree(
        tmp_path, {"device": "cuda", "assembly": assembly}, [count], KINDS if dimension == 2 else ["sea"], dimension
    )


@pytest.mark.slow
def test_a_run_goes_on_with_other_numbers_of_ranks(tmp_path):
    solver = ONE_THREAD | {"precision": "float64"}
    for kind in KINDS:
        run_job(kind, 2, solver, tmp_path / f"{kind}.h5")
        run_job(kind, 2, solver, tmp_path / f"{kind}-parts.h5", stop=120)
    run_jobs(3, [job(kind, 2, solver, tmp_path / f"{kind}-parts.h5", stop=190, resume=True) for kind in KINDS])
    run_jobs(2, [job(kind, 2, solver, tmp_path / f"{kind}-parts.h5", stop=260, resume=True) for kind in KINDS])
    for kind in KINDS:
        run_job(kind, 2, solver, tmp_path / f"{kind}-parts.h5", resume=True)
        assert worst_difference(tmp_path / f"{kind}-parts.h5", tmp_path / f"{kind}.h5") < 1e-11


def write_case(folder, **changes):
    settings = config(2, ONE_THREAD, mesh={"box": {"x": [0, 1000], "z": [0, 1000]}, "elements": [16, 16]}, **changes)
    (folder / "run.yaml").write_text(dump_config(sem.load_config(settings)))
    return folder / "run.yaml"


def launch(count, *arguments):
    command = [*launcher(count), *map(str, arguments)]
    return subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=120)


@pytest.mark.slow
def test_the_command_speaks_once(tmp_path):
    done = launch(2, "-m", "sem", "run", write_case(tmp_path))
    assert (done.returncode, done.stdout.count("Wrote"), done.stdout.count("on each of 2 ranks")) == (0, 1, 1)
    done = launch(2, "-m", "sem", "run", tmp_path / "run.yaml")
    assert (done.returncode, done.stderr.count("error:")) == (2, 1) and "holds a finished run" in done.stderr
    done = launch(2, "-m", "sem", "check", tmp_path / "run.yaml")
    assert (done.returncode, done.stdout.count("run time")) == (0, 1)
    done = launch(2, "-m", "sem", "validate", "force-2d")
    assert (done.returncode, done.stdout.count("force-2d")) == (0, 1)


FAILING = """
import sys
from sem.cli.main import main
from sem.errors import RunError
from sem.parallel.launching import find_ranks
import sem.{module} as module
real, calls = module.{name}, []
def failing(*arguments, **choices):
    calls.append(None)
    if find_ranks().rank in {ranks} and len(calls) >= {call}:
        raise RunError("this rank's card fell out")
    return real(*arguments, **choices)
module.{name} = failing
sys.argv[1:] = ["run", {path!r}]
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "name", "call", "failing"),
    [
        ("discretization.grid", "number_nodes", 1, [1]),
        ("placement.recording", "Recorder.record", 2, [0]),
        ("placement.recording", "Recorder.record", 2, [1, 2]),
    ],
)
def test_an_error_on_some_ranks_ends_all_with_one_message(tmp_path, module, name, call, failing):
    path = str(write_case(tmp_path, time={"end": 5}))
    done = launch(3, "-c", FAILING.format(module=module, name=name, call=call, ranks=failing, path=path))
    assert done.returncode and done.stderr.count("error: this rank's card fell out") == 1, done.stderr
    assert f"on rank {failing[0]} of 3" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.slow
def test_a_schedulers_signal_checkpoints_all_ranks(tmp_path):
    command = [*launcher(2), "-m", "sem", "run", str(write_case(tmp_path, time={"end": 3000}))]
    with subprocess.Popen(
        command, env=environment(), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        while not (tmp_path / "run.h5").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
        said = process.communicate(timeout=60)[1]
    assert said.count("stopped by SIGTERM") == 1 and "--resume" in said
    assert sem.load(tmp_path / "run.h5").status == "interrupted"
    assert len(list((tmp_path / "run.h5.checkpoint").glob("step-*"))) == 2


@pytest.mark.slow
def test_ranks_with_different_configurations_are_refused(tmp_path):
    script = "import sem; from mpi4py import MPI; end = [f'time.end={1 + MPI.COMM_WORLD.rank}']\n"
    script += f"path = {str(write_case(tmp_path))!r}\n"
    script += "print(sem.run(path, overrides=end, output=path + end[0], communicator=MPI.COMM_SELF).status)\n"
    done = launch(2, "-c", script + "sem.run(path, overrides=end)")
    assert done.stdout.count("complete") == 2 and done.returncode and "MPI.COMM_SELF" in done.stderr


SRUN = {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "4", "SLURM_NTASKS": "8", "SLURM_PROCID": "0"}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SLURM_NTASKS": "8", "SLURM_PROCID": "0"}, None),  # a batch script's own process
        (SRUN | {"SLURM_STEP_NUM_TASKS": "1"}, None),
        (SRUN | {"SLURM_STEP_NUM_TASKS": "1", "PMIX_RANK": "0"}, None),
        (SRUN | {"SLURM_STEP_ID": "4294967290"}, None),  # the shell of salloc
        (SRUN | {"SLURM_PTY_PORT": "40000"}, None),
        (SRUN | {"PMI_SIZE": "1", "PMI_RANK": "0"}, None),
        ({"PMI_SIZE": ""}, None),
        ({"PMI_SIZE": "3"}, (3, True)),
        ({"OMPI_COMM_WORLD_SIZE": "3", "PMIX_RANK": "0"}, (3, True)),
        (SRUN, (4, True)),
        (SRUN | {"PMIX_RANK": "0"}, (4, True)),
        ({"PMIX_RANK": "0"}, (1, False)),
        ({"PALS_RANKID": "0", "PALS_LOCAL_SIZE": "1"}, (1, False)),  # only MPI can say whether there are more machines
        ({"PALS_RANKID": "5", "PALS_LOCAL_SIZE": "1"}, (6, False)),
        ({"PALS_RANKID": "0", "PALS_LOCAL_SIZE": "4"}, (4, False)),
        (SRUN | {"SLURM_STEP_NUM_TASKS": "1", "PMI_ID": "0", "MPI_LOCALNRANKS": "2"}, (2, False)),
    ],
)
def test_launchers_are_recognised(variables, expected):
    launch = launching.find_launch(variables)
    assert (launch and (launch.size, launch.is_exact)) == expected


@pytest.mark.slow
def test_srun_without_a_plugin_is_refused(tmp_path):
    pytest.importorskip("mpi4py")
    command = [sys.executable, "-m", "sem", "run", write_case(tmp_path)]
    done = subprocess.run(command, env=environment() | SRUN, capture_output=True, text=True, timeout=120)
    assert done.returncode == 2 and "started 4 processes" in done.stderr and "--mpi=pmix" in done.stderr
    assert not (tmp_path / "run.h5").exists()


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2])
def test_ranks_that_are_told_no_size_join(count):
    mpiexec, *rest = launcher(count)
    if "HYDRA" not in subprocess.run([mpiexec, "--version"], capture_output=True, text=True).stdout:
        pytest.skip("-pmi-port is MPICH's")
    script = "from sem.parallel.launching import find_ranks; print(find_ranks().size)"
    done = subprocess.run(
        [mpiexec, "-pmi-port", *rest, "-c", script], env=environment(), capture_output=True, timeout=120
    )
    assert b"".join(done.stdout.split()) == str(count).encode() * count, done.stderr


SUMS = """
from types import SimpleNamespace
import numpy as np
from mpi4py import MPI
from sem.parallel import launching, mpi
from sem.runtime.capacity import sharing
mpi.VALUES_AT_ONCE = 1000
mpi.gpu_identities = lambda: [b"first" if MPI.COMM_WORLD.rank < 2 else b"second"]
ranks = launching.find_ranks()
terms = [np.random.default_rng(rank).normal(size=(7, 431)).T for rank in range(3)]
assert np.array_equal(ranks.allreduce(terms[ranks.rank]), terms[0] + terms[1] + terms[2])
assert (ranks.allreduce(np.full(2000, [1, 2, 0.5][ranks.rank])) == 3.5).all()
team = ranks.split(ranks.rank)
assert sharing(SimpleNamespace(kind="cuda", count=1), team) == [2, 2, 1][ranks.rank]
assert sharing(SimpleNamespace(kind="cpu", count=1), team) == 3
"""


@pytest.mark.slow
def test_large_sums_keep_the_ranks_order_and_bound_gpus_are_told_apart():
    done = launch(3, "-m", "mpi4py", "-c", SUMS)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("visible", "picked", "counts"),
    [
        (["A", "B", "C"], "ABC", [1, 1, 1]),
        (["A", "A", "A"], "AAA", [3, 3, 3]),
        (["AB", "AB", "AB"], "ABA", [2, 1, 2]),
        (["AB", "CD", "AB", "CD"], "ACBD", [1, 1, 1, 1]),
    ],
)
def test_ranks_are_counted_by_their_gpus_identity(visible, picked, counts):
    visible = [[name.encode() for name in names] for names in visible]
    for rank, gpus in enumerate(visible):
        local_rank, count = share_gpus(visible, rank)
        assert (gpus[local_rank % len(gpus)].decode(), count) == (picked[rank], counts[rank])


@pytest.mark.gpu
def test_the_driver_identifies_each_gpu():
    import cupy

    identities = gpu_identities()
    assert len(set(identities)) == cupy.cuda.runtime.getDeviceCount()
    assert all(len(identity) == 16 and any(identity) for identity in identities)


def test_a_launcher_without_mpi_is_refused(monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "2")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    monkeypatch.setattr(launching, "_world", launching._world.__wrapped__)
    with pytest.raises(sem.InputError, match=r"started by an MPI launcher.*\[mpich\]"):
        sem.run(config(2, {}), mesh=cube(2, 4))
