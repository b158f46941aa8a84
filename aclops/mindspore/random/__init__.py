"""Random primitives."""
