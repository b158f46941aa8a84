"""Sorting, selection, searching and distinct values."""
