"""`python -m ngramkit`."""

from .cli.main import run

run()
