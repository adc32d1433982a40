"""Benchmarks against the real components of tests/lab. Run each from the repository's root: python -m bench.NAME."""
