"""Matrix products: one micro-kernel over float32 panels, and the loop nests that feed it."""
