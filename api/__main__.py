"""`python -m ngramkit`."""

from ngramkit.cli.main import run

run()
