import threading
from concurrent.futures import CancelledError

import pytest

from jsl_napari.backend.core.progress import Snapshot, finish
from jsl_napari.batch.executor import BoundedExecutor


def executor_for(chunks):
    return BoundedExecutor(chunks, lambda: 100, lambda: Snapshot("Labelling", 0, 1))


class Meeting:
    """A call that ends only once so many are in it together, and counts how many there were."""

    def __init__(self, together):
        self.running, self.counts = set(), set()
        self.barrier = threading.Barrier(together, timeout=60)

    def __call__(self, item):
        self.running.add(token := object())
        self.barrier.wait()
        self.counts.add(len(self.running))
        self.barrier.wait()
        self.running.remove(token)
        return item


@pytest.mark.parametrize("images", [1, 12])
@pytest.mark.parametrize(("threads", "need", "together"), [(64, 40, 2), (3, 1, 3), (64, 500, 1)])
def test_as_many_chunks_run_as_the_budget_and_the_threads_allow(images, threads, need, together):
    call, chunks = Meeting(together), range(12 // images)
    with executor_for(threads) as executor:
        work = executor.each(lambda _: executor.map(call, chunks, lambda _: need), range(images))
        assert finish(work) == [[*chunks]] * images
    assert call.counts == {together}


@pytest.mark.parametrize(
    ("chunk", "need", "together"), [(1, 1, 4), (1, 40, 2), (1, 500, 1), (40, 1, 3), (500, 1, 2)]
)
def test_as_many_images_are_open_as_both_budgets_allow(chunk, need, together):
    call = Meeting(together)
    with executor_for(3) as executor:
        executor.map(abs, [0], lambda _: chunk)
        assert finish(executor.each(call, range(12), lambda _: need, 100)) == [*range(12)]
    assert call.counts == {together}


def test_more_images_than_threads_do_not_wait_for_each_other():
    with executor_for(2) as executor:
        work = executor.each(lambda n: executor.map(abs, range(n), lambda _: 30), range(40))
        assert finish(work) == [[*range(n)] for n in range(40)]


def test_after_a_bad_chunk_no_more_are_drawn_and_its_memory_is_free():
    items = iter([1, 0, 2, 3])
    with executor_for(4) as executor:
        with pytest.raises(ZeroDivisionError):
            executor.map(lambda n: 1 / n, items, lambda _: 100)
        assert executor.map(abs, items, lambda _: 100) == [2, 3]


def test_closing_the_work_stops_the_threads():
    ended = []

    def endless(_):
        try:
            executor.map(abs, iter(int, 1), lambda _: 1)
        except CancelledError:
            ended.append(True)

    def working():
        with executor:
            yield from executor.each(endless, range(9))

    executor = executor_for(2)
    executor.map(abs, [0], lambda _: 1)
    work = working()
    next(work)
    work.close()
    assert len(ended) == 3
