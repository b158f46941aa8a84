"""Optimisers. Each updates its tensors in one pass."""
