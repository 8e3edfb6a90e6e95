"""Runs, the plans that list them, the jobs that train them and the store that keeps them."""

from oxl.experiments.plans import Study
from oxl.experiments.run import Run
from oxl.experiments.runner import obtain
from oxl.experiments.store import Result, Store

__all__ = ["Result", "Run", "Store", "Study", "obtain"]
