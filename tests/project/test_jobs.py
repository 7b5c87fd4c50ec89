import itertools
import threading

import numba

from jsl_napari.backend.errors import JslError
from jsl_napari.backend.progress import Snapshot
from jsl_napari.project.jobs import Lane, in_one_step


def drain(lane):
    while lane.job:
        lane.job.join()
        lane.poll()


def test_newest_job_wins_and_the_old_one_is_closed():
    started, seen = threading.Event(), []

    def endless():
        try:
            for step in itertools.count():
                started.set()
                yield Snapshot("Counting", step, 1)
        finally:
            seen.append("closed")

    lane = Lane(seen.append)
    lane.replace(endless(), seen.append)
    started.wait()
    lane.replace(in_one_step("Naming", lambda: threading.current_thread().name), seen.append)
    drain(lane)
    assert seen == ["closed", "jsl-job"]


def test_result_that_arrives_after_cancel_is_dropped():
    seen = []
    lane = Lane(seen.append)
    lane.append(in_one_step("", lambda: "late"), seen.append)
    lane.job.join()
    lane.cancel()
    lane.poll()
    assert seen == []


def test_each_failure_is_one_message_and_the_lane_goes_on():
    def refuse():
        raise JslError("Paint more.")

    seen = []
    lane = Lane(seen.append)
    for function in (refuse, lambda: 1 / 0, lambda: "fine"):
        lane.append(in_one_step("", function), seen.append)
    drain(lane)
    assert seen[::2] == ["Paint more.", "fine"]
    assert "ZeroDivisionError" in seen[1]


def test_a_job_that_waits_for_a_cancelled_ones_compilation_says_so():
    lane, started, replaced = Lane(print), threading.Event(), threading.Event()

    def compile_until_noticed():
        started.set()
        replaced.wait()
        for _ in range(50):
            if not waiting.compiling:
                numba.njit(lambda: 0)()

    lane.replace(in_one_step("", compile_until_noticed), bool)
    started.wait()
    lane.replace(in_one_step("", bool), bool)
    waiting = lane.job
    replaced.set()
    drain(lane)
    assert waiting.compiling
