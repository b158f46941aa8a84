"""Tracing, fusion, gradients and users' own operators."""
