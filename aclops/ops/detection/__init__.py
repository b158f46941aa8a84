"""Boxes, and the regions of images that they mark."""
