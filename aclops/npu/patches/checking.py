"""PyTorch's own code that goes through float64 for any tensor, and that works on an NPU."""

import torch

from aclops.executor.observers import stands_in

stands_in(torch._tensor_str._str_intern)
stands_in(torch.amp.GradScaler.unscale_)
