import itertools
import threading
from concurrent.futures import Future

import numba
import pytest

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.progress import Snapshot
from jsl_napari.project.jobs import EventQueue, JobQueue, in_one_step


@pytest.fixture
def events():
    return EventQueue()


def drain(events, jobs):
    while jobs.job:
        jobs.job.join()
        events.drain()


def test_newest_job_wins_and_the_old_one_is_closed(events):
    started, seen = threading.Event(), []

    def endless():
        try:
            for step in itertools.count():
                started.set()
                yield Snapshot("Counting", step, 1)
        finally:
            seen.append("closed")

    jobs = JobQueue(events, seen.append)
    jobs.replace(endless(), seen.append)
    started.wait()
    jobs.replace(in_one_step("Naming", lambda: threading.current_thread().name), seen.append)
    drain(events, jobs)
    assert seen == ["closed", "jsl-job"]


def test_result_that_arrives_after_cancel_is_dropped(events):
    seen = []
    jobs = JobQueue(events, seen.append)
    jobs.append(in_one_step("", lambda: "late"), seen.append)
    jobs.job.join()
    jobs.cancel()
    events.drain()
    assert seen == []


def test_each_failure_is_one_message_and_the_queue_goes_on(events):
    def refuse():
        raise JslError("Paint more.")

    seen = []
    jobs = JobQueue(events, seen.append)
    for function in (refuse, lambda: 1 / 0, lambda: "fine"):
        jobs.append(in_one_step("", function), seen.append)
    drain(events, jobs)
    assert seen[::2] == ["Paint more.", "fine"]
    assert "ZeroDivisionError" in seen[1]


def test_a_job_that_waits_for_a_cancelled_ones_compilation_says_so(events):
    jobs, started, replaced = JobQueue(events, print), threading.Event(), threading.Event()

    def compile_until_noticed():
        started.set()
        replaced.wait()
        for _ in range(50):
            if not waiting.compiling:
                numba.njit(lambda: 0)()

    jobs.replace(in_one_step("", compile_until_noticed), bool)
    started.wait()
    jobs.replace(in_one_step("", bool), bool)
    waiting = jobs.job
    replaced.set()
    drain(events, jobs)
    assert waiting.compiling


def test_outcomes_wait_for_the_drain_and_every_end_is_announced(events):
    seen = []
    jobs = JobQueue(events, seen.append)
    jobs.ended.connect(lambda: seen.append("ended"))
    jobs.append(in_one_step("", lambda: "dropped"), seen.append)
    jobs.replace(in_one_step("", lambda: "kept"), seen.append)
    jobs.job.join()
    assert seen == []
    events.drain()
    assert seen == ["ended", "kept", "ended"]


def test_a_timer_fires_once_and_can_be_moved_or_cancelled(events):
    seen = []
    first, second = lambda: seen.append(1), lambda: seen.append(2)
    for call in (first, second):
        events.call_later(3600, call)
    events.drain()
    assert seen == []
    events.call_later(0, first)
    events.call_later(0, second)
    events.cancel(second)
    for _ in range(2):
        events.drain()
    assert seen == [1]
    assert not events.is_pending(first)


def test_a_call_that_drains_again_repeats_nothing(events):
    seen, future = [], Future()
    events.post(lambda: (seen.append("dialog"), events.drain()))
    events.post(lambda: seen.append("posted"))
    events.call_later(0, lambda: seen.append("timer"))
    events.when_done(future, lambda: seen.append("future"))
    events.drain()
    assert seen == ["dialog", "posted", "timer"]
    future.set_result(None)
    events.drain()
    assert seen[3:] == ["future"]
