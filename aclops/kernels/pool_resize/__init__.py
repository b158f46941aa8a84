"""Separable pooling and resizing, one axis after another."""
