"""Attention, and the operators around it."""
