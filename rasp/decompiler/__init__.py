"""The search for a short RASP program that does what an encoder does. `decompile.py` puts the steps together."""
