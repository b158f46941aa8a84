"""A better reference than PyTorch in the dtype under test."""

import torch


def precisely(function):
    """In double precision, rounded once: PyTorch's 16-bit and oneDNN kernels are coarser."""

    def reference(*arguments, **keywords):
        dtype = arguments[0].dtype
        wide = torch.complex128 if dtype.is_complex else torch.float64
        results = function(
            *(a.to(wide) if torch.is_tensor(a) else a for a in arguments), **keywords
        )
        return tuple(r.to(dtype) for r in results) if type(results) is tuple else results.to(dtype)

    return reference
