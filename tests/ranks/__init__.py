"""Scenarios that every rank runs. tests/test_hccl.py starts them, and reads their outcomes."""
