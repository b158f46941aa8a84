"""Operators on lists of tensors. A call is one plan and one launch."""
