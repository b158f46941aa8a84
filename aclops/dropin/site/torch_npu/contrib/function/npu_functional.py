"""Functions in the manner of `torch.nn.functional`."""

from torch.nn.functional import dropout as dropout_with_byte_mask

__all__ = ["dropout_with_byte_mask"]
