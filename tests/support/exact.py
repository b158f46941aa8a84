"""References that compute in float64, and gradients by autograd."""

import torch

from support.arrays import each


def compute_type(dtype):
    return torch.promote_types(dtype, torch.float32)


def doubled(item):
    return each(lambda t: t.double() if t.is_floating_point() else t, item, torch.Tensor)


def exact(function, statistics=()):
    """Results get the first tensor's dtype, or at the places in `statistics` its compute type."""

    def reference(*args, **kwargs):
        dtype = (args[0][0] if isinstance(args[0], list) else args[0]).dtype
        results = function(*doubled(args), **doubled(kwargs))

        def rounded(item, dtype):
            return each(lambda t: t.to(dtype) if t.is_floating_point() else t, item, torch.Tensor)

        if not isinstance(results, tuple):
            return rounded(results, dtype)
        return tuple(
            rounded(result, compute_type(dtype) if k in statistics else dtype)
            for k, result in enumerate(results)
        )

    return reference


def gradients(function, inputs, grad, mask=None):
    """The gradient of `function(*inputs)` for each input, or None where the mask says so."""
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    again = getattr(grad, "requires_grad", False)  # the gradient is itself being differentiated
    found = torch.autograd.grad(
        function(*inputs), inputs, grad, create_graph=again, materialize_grads=True
    )
    return tuple(g if mask is None or mask[k] else None for k, g in enumerate(found))
