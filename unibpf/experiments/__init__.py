"""Measures, and reproduces the papers' figures. docs/experiments.md is the manual.

Each module here that defines `measure` is an experiment, and so is such a file of a user's.
"""

from pathlib import Path

from unibpf.runner.catalogue import Experiment, available
from unibpf.runner.exhibits import Bars, Claim, Exhibit, Lines, Table
from unibpf.runner.gauges import attached, resident_mb, timed
from unibpf.runner.measuring import Run, Skip
from unibpf.runner.reporting import Report, plot
from unibpf.runner.results import Grid, Results, Samples
from unibpf.runner.session import Failed, run
from unibpf.runner.summaries import (
    differences,
    geometric_means,
    interval,
    number,
    percent_more,
    ratios,
    regroup,
    spread,
)

PROGRAMS = (Path(__file__).parent / "programs").resolve()

__all__ = [
    "PROGRAMS",
    "Bars",
    "Claim",
    "Exhibit",
    "Experiment",
    "Failed",
    "Grid",
    "Lines",
    "Report",
    "Results",
    "Run",
    "Samples",
    "Skip",
    "Table",
    "attached",
    "available",
    "differences",
    "geometric_means",
    "interval",
    "number",
    "percent_more",
    "plot",
    "ratios",
    "regroup",
    "resident_mb",
    "run",
    "spread",
    "timed",
]
