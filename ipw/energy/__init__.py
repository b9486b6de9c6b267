"""Readings and spans in, joules out. Pure NumPy, with no input or output."""
