"""The benchmark cases, which `python -m aclops bench` and the asv suite share."""
