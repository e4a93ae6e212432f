"""Sweep files and spreadsheets, turned into rows."""

from farm.sweep.distributions import Params
from farm.sweep.goals import Hyperband, Objective, Pruner
from farm.sweep.sampling import points, rows
from farm.sweep.spec import Sweep, load_sweep

__all__ = ["Hyperband", "Objective", "Params", "Pruner", "Sweep", "load_sweep", "points", "rows"]
