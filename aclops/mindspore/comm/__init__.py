"""Communication primitives."""
