"""Philox sampling: the distributions, dropout, and candidate samplers."""
