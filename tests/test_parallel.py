import os
import subprocess
import sys

PROGRAM = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info, threadpool_limits
from grpgmc.parallel import one_blas_thread

def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

def limited():
    with threadpool_limits(1):
        return threads()

before, other = threads(), ThreadPoolExecutor(1)
with one_blas_thread():
    assert threads() == {1}
assert other.submit(limited).result() == {1} and threads() == before

# Two fits overlap, and the one that set the limit ends first.
first, second = one_blas_thread(), one_blas_thread()
first.__enter__()
other.submit(second.__enter__).result()
assert threads() == {1}
first.__exit__(None, None, None)
other.submit(second.__exit__, None, None, None).result()
assert threads() == before and limited() == {1}
"""


def test_any_thread_can_limit_blas_after_a_fit_and_fits_that_overlap_leave_no_limit():
    env = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
