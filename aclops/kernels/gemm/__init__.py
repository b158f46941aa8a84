"""Matrix products and convolutions: the microkernels, and the loop nests that feed them."""
