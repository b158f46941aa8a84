"""Factorisations, distances and other linear algebra."""
