"""Element-wise, reducing and linear-algebra primitives."""
