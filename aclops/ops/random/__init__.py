"""Random numbers, which depend only on a seed, an offset and the index of the element."""
