"""Timings beside peers, in one run and at equal accuracy. Run each as `python -m benchmarks.NAME`."""
