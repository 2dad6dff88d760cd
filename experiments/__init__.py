"""Benchmarks. `python -m experiments [NAME...]` runs them; docs/performance.md has the figures."""
