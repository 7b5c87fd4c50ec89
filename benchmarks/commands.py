"""Running a real command, and measuring its time and memory from outside."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

JSL = Path(sys.executable).with_name("jsl")


def measured(*command: object, environment: Mapping[str, str] | None = None) -> dict[str, float]:
    """Wall and processor seconds, and the peak resident GB of all its processes together.

    The peak is their sum, sampled 20 times a second, or else the exact one of the largest.
    """
    start, peak = time.perf_counter(), 0
    words, variables = [*map(str, command)], {**os.environ, **(environment or {})}
    process = psutil.Popen(words, env=variables, stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.05 if time.perf_counter() > start + 1 else 0.005)
    _, status, usage = ended
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), words)
    return {
        "seconds": round(time.perf_counter() - start, 2),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
        "peak_gb": round(max(peak, usage.ru_maxrss * 1024) / 1e9, 2),
    }
