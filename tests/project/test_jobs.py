import itertools
import threading

import numba

from jsl_napari.backend.core.errors import JslError
from jsl_napari.backend.core.progress import Snapshot
from jsl_napari.project.jobs import JobQueue, in_one_step


def drain(jobs):
    while jobs.job:
        jobs.job.join()
        jobs.poll()


def test_newest_job_wins_and_the_old_one_is_closed():
    started, seen = threading.Event(), []

    def endless():
        try:
            for step in itertools.count():
                started.set()
                yield Snapshot("Counting", step, 1)
        finally:
            seen.append("closed")

    jobs = JobQueue(seen.append)
    jobs.replace(endless(), seen.append)
    started.wait()
    jobs.replace(in_one_step("Naming", lambda: threading.current_thread().name), seen.append)
    drain(jobs)
    assert seen == ["closed", "jsl-job"]


def test_result_that_arrives_after_cancel_is_dropped():
    seen = []
    jobs = JobQueue(seen.append)
    jobs.append(in_one_step("", lambda: "late"), seen.append)
    jobs.job.join()
    jobs.cancel()
    jobs.poll()
    assert seen == []


def test_each_failure_is_one_message_and_the_lane_goes_on():
    def refuse():
        raise JslError("Paint more.")

    seen = []
    jobs = JobQueue(seen.append)
    for function in (refuse, lambda: 1 / 0, lambda: "fine"):
        jobs.append(in_one_step("", function), seen.append)
    drain(jobs)
    assert seen[::2] == ["Paint more.", "fine"]
    assert "ZeroDivisionError" in seen[1]


def test_a_job_that_waits_for_a_cancelled_ones_compilation_says_so():
    jobs, started, replaced = JobQueue(print), threading.Event(), threading.Event()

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
    drain(jobs)
    assert waiting.compiling
