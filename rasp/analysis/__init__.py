"""The layers and heads of a program's graph, and the listings, pictures and text that show them."""
