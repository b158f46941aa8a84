"""Nodes that compute on quantised tensors, and the quantisation of a float graph."""
