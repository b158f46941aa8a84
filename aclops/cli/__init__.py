"""The commands of `python -m aclops`."""
