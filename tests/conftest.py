import os

# Before NumPy loads. BLAS threads spin while they wait for a core that another worker has, which slows some tests
# twenty times.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest
from emulation import host_cupy
from hypothesis import settings

from sem.backends.cpu.device import max_threads
from sem.backends.cuda.source import STRATEGIES
from sem.backends.selection import why_no_gpu

# Two workers with two threads each would wait at every barrier for a core. So only the tests in these files,
# and those with "thread" in their names, use both threads.
THREADED = {"test_agreement", "test_drawn_combinations", "test_kernels", "test_resume", "test_shots"}
CPU = {"device": "cpu", "threads": min(2, max_threads())}  # named, so that even small meshes are shared out


def is_about_threads(request):
    return request.path.stem in THREADED or "thread" in request.node.name


def on_the_cpu(request):
    return dict(CPU) if is_about_threads(request) else CPU | {"threads": 1}


@pytest.fixture(autouse=True)
def one_thread_by_default(request, monkeypatch):
    if not is_about_threads(request):
        monkeypatch.setattr("sem.backends.cpu.device.MIN_POINTS_PER_THREAD", 10**9)


settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of seismograms and meshes made by other programs."""
    folder = os.environ.get("SEM_REFERENCE_DATA")
    if not folder:
        pytest.skip("SEM_REFERENCE_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def folder_of_emulated_modules(tmp_path_factory):
    """One folder for all workers of this session."""
    own = tmp_path_factory.getbasetemp()
    host_cupy.LIBRARIES = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "emulated"
    host_cupy.LIBRARIES.mkdir(exist_ok=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (obstacle := why_no_gpu()):
        pytest.skip(obstacle)


@pytest.fixture(
    params=[
        pytest.param(None, id="cpu"),
        *(pytest.param({"device": "cuda", "assembly": name}, id=name, marks=pytest.mark.gpu) for name in STRATEGIES),
    ]
)
def solver(request):
    """Each device and assembly strategy, as the `solver` section of a config."""
    return dict(request.param or on_the_cpu(request))


@pytest.fixture
def emulated_gpu(monkeypatch):
    """`device: cuda` runs the CUDA kernels on the host."""
    if not shutil.which("g++"):
        pytest.skip("emulating the CUDA kernels needs g++")
    monkeypatch.setattr("sem.backends.selection.why_no_gpu", lambda local_rank=0: None)
    names = [
        "cupy",
        "cupyx",
        *(
            f"sem.backends.cuda.{name}"
            for name in ("runtime", "families", "sparse", "halo", "correlation", "sampling", "field", "device")
        ),
    ]
    real = {name: sys.modules.pop(name) for name in names if name in sys.modules}
    sys.modules.update(host_cupy.modules())
    import_module("sem.backends.cuda.device").CudaDevice.points_ahead = 0  # nothing runs beside the host here
    yield
    for name in names:
        sys.modules.pop(name, None)
    sys.modules.update(real)


@pytest.fixture(
    params=[
        pytest.param("cpu"),
        *(pytest.param(f"emulated-{name}") for name in STRATEGIES),
        *(pytest.param(name, marks=pytest.mark.gpu) for name in STRATEGIES),
    ]
)
def kernels(request):
    """Like `solver`, and also the CUDA kernels emulated on the host, which suits small meshes only."""
    if request.param.startswith("emulated"):
        request.getfixturevalue("emulated_gpu")
    if request.param == "cpu":
        return on_the_cpu(request)
    return {"device": "cuda", "assembly": request.param.removeprefix("emulated-")}
