"""Turns a declaration into its Python function and its two C phases."""
