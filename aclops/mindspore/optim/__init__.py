"""Optimiser primitives."""
