"""Experiments that train a transformer encoder of a program's shape, and compare it with the program."""

from .experiment import train
from .results_table import table

__all__ = ["table", "train"]
