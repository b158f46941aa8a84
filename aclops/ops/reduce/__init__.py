"""Reductions over some or all axes."""
