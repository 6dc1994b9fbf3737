"""Stand-ins for KenLM's programs and its Python module."""
