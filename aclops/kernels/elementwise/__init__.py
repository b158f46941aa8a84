"""The map engine, and the copies, fills and concatenations that run on it."""
