"""Convolutions of channels-last images whose filter is packed beforehand, as in inference.

A tile's sums stay in registers over the whole depth, and go through the epilogue from there.
Images are (N, H, W, C), and a filter is (Cout, H, W, Cin / groups).
"""
