"""RASP as source text: the parser, the interpreter that builds a graph from a program, and the REPL."""
