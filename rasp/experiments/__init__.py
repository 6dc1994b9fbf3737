"""Experiments that train a transformer encoder on a program's outputs or on a user's examples."""

from .experiment import train
from .learning import learn
from .results_table import table

__all__ = ["learn", "table", "train"]
