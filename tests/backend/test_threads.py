"""Work on threads."""

from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info

from jsl_napari.backend.core.threads import in_threads


def blas_threads(_=None):
    return min(info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas")


def test_blas_is_limited_from_any_thread_and_freed_by_the_last():
    before, here, there = blas_threads(), *(in_threads(blas_threads, range(40)) for _ in range(2))
    with ThreadPoolExecutor(1) as elsewhere:
        assert next(here) == elsewhere.submit(next, there).result() == 1
        here.close()
        assert all(found == 1 for found in elsewhere.submit(list, there).result())
    assert blas_threads() == before
