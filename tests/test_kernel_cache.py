"""Kernel caches only save time: whatever is wrong with one, the code is compiled."""

import errno
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numba
import pytest
from cli_runs import PROGRAM, write_config
from full_runs import environment

import sem
from sem import code_cache
from sem.backends import selection
from sem.compiling import compiled


def triple(value):
    return 3 * value


def loads_from_cache():
    """Compile or load a function in both ways, and check what it gives."""
    function = compiled(triple)
    callback = compiled(triple, variant="callback", signature=numba.int64(numba.int64))
    assert function(5) == callback.ctypes(5) == 15
    assert bool(function.stats.cache_hits) == bool(callback.cache_hits)
    return bool(callback.cache_hits)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("sem.code_cache.cache_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache"


@pytest.mark.parametrize(
    "damage",
    [lambda code: b"", lambda code: code[: len(code) // 2], lambda code: code.replace(b"\x7fELF", b"\x7fELG") + b"."],
    ids=["emptied", "cut", "changed"],
)
def test_a_damaged_file_is_replaced(folder, damage):
    assert not loads_from_cache()
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert not loads_from_cache()
    assert loads_from_cache()


def test_a_folder_that_cannot_be_made_is_done_without(folder):
    folder.touch()
    assert not loads_from_cache()


def test_a_full_disk_leaves_no_files(folder, monkeypatch):
    def write_part(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "")

    monkeypatch.setattr(Path, "write_bytes", write_part)
    assert not loads_from_cache()
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    "part", ["compiler.CompileResult._rebuild", "compiler.CompileResult._reduce", "serialize.dumps"]
)
def test_a_numba_that_lacks_a_private_part_compiles(folder, monkeypatch, part):
    if part.endswith("_rebuild"):
        assert not loads_from_cache()
    monkeypatch.delattr(f"numba.core.{part}")
    assert not loads_from_cache()
    assert not loads_from_cache()


def test_a_numba_that_keeps_its_cache_elsewhere_compiles(folder, monkeypatch):
    monkeypatch.setattr(code_cache, "_attach_cache", lambda owner, name: owner.cache_of_another_name)
    assert not loads_from_cache()


def test_a_user_with_no_home_gets_no_folder_named_tilde(monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: f"~/.cache/{name}")
    assert code_cache.cache_folder() is None
    assert not loads_from_cache()


def test_cupy_is_told_to_do_without_a_folder_that_cannot_be_made(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path / "file" / "cache"))
    monkeypatch.setenv("CUPY_CACHE_IN_MEMORY", "0")
    selection._provide_cache_folder()
    assert os.environ["CUPY_CACHE_IN_MEMORY"] == "1" and Path(os.environ["CUPY_CACHE_DIR"]).is_dir()


def test_cupy_compiles_in_memory_if_its_cache_fails(emulated_gpu, monkeypatch):
    class Module:
        def __init__(self, code, options):
            pass

        def get_function(self, name):
            if os.environ["CUPY_CACHE_IN_MEMORY"] != "1":
                raise OSError(errno.EROFS, "")
            return name.upper()

    monkeypatch.setenv("CUPY_CACHE_IN_MEMORY", "0")
    monkeypatch.setattr("cupy.RawModule", Module)
    assert import_module("sem.backends.cuda.runtime").compile_kernels("", "guard") == {"guard": "GUARD"}


@pytest.mark.gpu
@pytest.mark.skipif(sys.platform != "linux", reason="needs a folder that not even root can write to")
@pytest.mark.parametrize("cache", ["/proc/absent", "/proc"])
def test_a_gpu_runs_without_its_cache(tmp_path, cache):
    config = write_config(tmp_path, solver={"device": "cuda"})
    variables = environment() | {"CUPY_CACHE_DIR": cache}
    done = subprocess.run([*PROGRAM, "run", config], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert sem.load(config.with_suffix(".h5")).status == "complete"
