"""Helpers for tests that compare `npu` with the CPU."""
