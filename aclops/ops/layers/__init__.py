"""Whole layers of networks."""
