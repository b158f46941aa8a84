"""Matrix products and convolutions: the micro-kernels, and the loop nests that feed them."""
