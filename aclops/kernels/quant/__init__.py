"""Products with a matrix of 8-bit or 4-bit weights, which is never expanded whole."""
