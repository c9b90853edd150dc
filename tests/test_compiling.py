"""Kernels run without the compiler too, and their cache follows all that they import."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import grpgmc

FITS = """
import grpgmc
data, options = grpgmc.datasets.birthwt(response="low"), {"n_lambdas": 6, "folds": 2}
for more in ({"penalty": "mcp"}, {"family": "binomial", "within": 0.5}, {"family": "multinomial"}):
    print(*grpgmc.fit("low ~ .", data, **options, **more).path.to_numpy().ravel())
"""


def run(code, folder=None, **environment):
    command, environment = [sys.executable, "-c", code], os.environ | environment
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_fits_are_the_same_without_the_compiler(capsys):
    exec(FITS, {})
    expected = list(map(float, capsys.readouterr().out.split()))
    assert list(map(float, run(FITS, NUMBA_DISABLE_JIT="1"))) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("file", ["solvers/newton/state.py", "norms/concave.py"])
def test_a_change_to_an_imported_constant_or_callee_renames_the_kernel(file, tmp_path):
    package = tmp_path / "grpgmc"
    shutil.copytree(Path(grpgmc.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    code = "from grpgmc.solvers.newton import iterate; print(iterate.py_func.__qualname__)"
    before = run(code, tmp_path, PYTHONPATH="")
    (package / file).write_bytes((package / file).read_bytes() + b"\nEDITED = 1\n")
    assert run(code, tmp_path, PYTHONPATH="") != before


STATE = """
import random, sys, warnings
import numba, numpy as np, pandas, patsy, scipy.optimize, scipy.stats, threadpoolctl

def state():
    threads = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
    seeds = random.getstate(), np.random.get_state()[1].tolist()
    return warnings.filters[:], np.geterr(), np.get_printoptions(), sys.path[:], threads, seeds

before = state()
import grpgmc
grpgmc.fit("bwt ~ .", grpgmc.datasets.birthwt(), n_jobs=2)
assert state() == before
made = {}
exec("def twice(x): return 2 * x", made)  # It has no module.
print(numba.njit(made["twice"])(2))
"""


def test_importing_and_fitting_leave_the_process_as_it_was():
    assert run(STATE, OPENBLAS_NUM_THREADS="2") == ["4"]


def test_only_the_first_compilation_is_announced(tmp_path):
    code = "import sys; sys.stderr = sys.stdout; import grpgmc.penalties as p"
    code += "; p.oscar_prox([1, 2], 1, 1)"
    assert run(code, NUMBA_CACHE_DIR=str(tmp_path)).count("compiling") == 1
    assert run(code, NUMBA_CACHE_DIR=str(tmp_path)) == []


def test_a_fit_prints_on_a_windows_console():
    code = "import grpgmc; f = grpgmc.fit('bwt ~ .', grpgmc.datasets.birthwt())"
    code += "; print(f, f.summary())"
    assert "lambda" in run(code, PYTHONIOENCODING="cp1252")
