"""The class of the backend `hccl`, whose `Options` a group takes as `pg_options`."""

from aclops.npu.distributed.group import ProcessGroupHCCL
from aclops.npu.module.absent import absent

__all__ = ["ProcessGroupHCCL"]
__getattr__ = absent(__name__)
