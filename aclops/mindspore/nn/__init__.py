"""The primitives of neural networks."""
