"""Engines of linear algebra beyond the product."""
