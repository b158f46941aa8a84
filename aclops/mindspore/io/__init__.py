"""Primitives that reach outside the computation: data queues, printing and summaries."""
