"""The cases of `python -m benchmarks.scale`."""
