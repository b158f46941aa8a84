"""Convolutions and their gradients, as products over a window on the input.

Tensors are (N, C, *positions) with one to three positions, in any layout. A filter is (Cout,
Cin / groups, *taps). The padding at the far end is whatever the output's shape implies.
"""
