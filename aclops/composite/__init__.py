"""PyTorch's functions that need no kernel of their own: views, and compositions of operators."""
