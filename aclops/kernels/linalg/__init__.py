"""Factorisations, solvers, distances and cross products, for the operators of `ops.linalg`."""
