"""Finds bugs in the use of streams and memory. It imports nothing, as pytest loads its plugin."""
