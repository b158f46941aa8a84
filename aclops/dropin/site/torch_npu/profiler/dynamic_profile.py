"""Programs import it whether or not they use it. It needs an NPU's daemon, so it has no names."""

from aclops.npu.module.absent import absent

__getattr__ = absent(__name__)
