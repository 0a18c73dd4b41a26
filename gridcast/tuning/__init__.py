"""Searches over settings, features, weights and architectures."""

from gridcast.tuning.optimizers import OPTIMIZERS
from gridcast.tuning.search import Search
from gridcast.tuning.space import Choice, Float, Integer
from gridcast.tuning.study import minimize
from gridcast.tuning.trials import Watch

__all__ = ["OPTIMIZERS", "Choice", "Float", "Integer", "Search", "Watch", "minimize"]
