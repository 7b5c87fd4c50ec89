"""Accuracy, speed and memory, measured on public data. Run as `python -m benchmarks.NAME`."""
