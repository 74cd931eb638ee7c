"""Timings of zsd and of its peers. Run `python -m benchmarks` after `dvc repro`."""
