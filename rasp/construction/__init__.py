"""Set an encoder's weights so that it computes a program exactly. docs/rasp-weights.md explains the construction."""
