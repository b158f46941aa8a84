"""`aclops.profile` and `aclops.compare`."""
