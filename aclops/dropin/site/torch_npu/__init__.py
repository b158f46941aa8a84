"""aclops's stand-in for `torch_npu`."""

import sys

import aclops.npu

aclops.npu.register()
__version__ = "2.13.0"
npu = sys.modules[f"{__name__}.npu"] = sys.modules["torch.npu"]
