"""Primitives that make, move and index tensors."""
