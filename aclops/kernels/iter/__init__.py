"""Iteration over strided tensors: N-d indices, tiles, cursors, and adapters for gaps."""
