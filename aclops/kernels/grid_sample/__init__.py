"""Sampling images at the points of a grid, and its gradients."""
