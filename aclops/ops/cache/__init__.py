"""The operators that fill and read KV caches."""
