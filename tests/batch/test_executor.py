import threading

import pytest

from jsl_napari.batch.labeller import BoundedExecutor


@pytest.mark.parametrize(("threads", "need", "together"), [(64, 40, 2), (3, 1, 3), (64, 500, 1)])
def test_as_many_run_as_the_budget_and_the_threads_allow(threads, need, together):
    running, counts, barrier = set(), [], threading.Barrier(together, timeout=60)

    def call():
        running.add(token := object())
        barrier.wait()
        counts.append(len(running))
        barrier.wait()
        running.remove(token)

    with BoundedExecutor(threads, lambda: 100) as executor:
        futures = [executor.submit(call, need) for _ in range(12)]
    assert [future.exception() for future in futures] == [None] * 12
    assert set(counts) == {together}
