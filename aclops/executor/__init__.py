"""Executors, streams, events, device memory and descriptors."""
