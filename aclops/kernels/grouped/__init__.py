"""Grouped GEMM: one product for each expert, whose sizes are data that is read at launch."""
