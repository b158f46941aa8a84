"""Turns traced expressions and Numba functions into cached machine code, and runs it."""
