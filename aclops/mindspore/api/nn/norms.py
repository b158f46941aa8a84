"""The normalisation layers."""

from __future__ import annotations

from typing import Any

from aclops.mindspore.api.initializer import initializer
from aclops.mindspore.api.nn.cell import Cell
from aclops.mindspore.api.parameter import Parameter
from aclops.mindspore.api.primitives import fresh, operator
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import naming

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "GroupNorm", "LayerNorm"]


class _BatchNorm(Cell):
    """`momentum` is the share of the moving statistics that a step keeps."""

    _ranks: tuple[int, ...]
    _casts_parameters = False

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float = 0.9, affine: bool = True,
        gamma_init: Any = "ones", beta_init: Any = "zeros", moving_mean_init: Any = "zeros",
        moving_var_init: Any = "ones", use_batch_statistics: bool | None = None,
        data_format: str = "NCHW",
    ) -> None:  # fmt: skip
        super().__init__()
        with naming(self.cls_name):
            self.num_features, self.eps = check.positive(num_features, "num_features"), eps
            self.momentum = 1 - check.within(check.number, 0, 1)(momentum, "momentum")
            choice = check.optional(check.boolean)(use_batch_statistics, "use_batch_statistics")
        self.use_batch_statistics, shape = choice, [num_features]
        self.moving_mean = Parameter(initializer(moving_mean_init, shape), "mean", False)
        self.moving_variance = Parameter(initializer(moving_var_init, shape), "variance", False)
        self.gamma = Parameter(initializer(gamma_init, shape), requires_grad=affine)
        self.beta = Parameter(initializer(beta_init, shape), requires_grad=affine)
        layout = "NCHW" if data_format == "NCDHW" else data_format
        self.bn_infer, self.bn_train = (
            fresh("BatchNorm", flag, eps, self.momentum, layout) for flag in (False, True)
        )

    def construct(self, x: Any) -> Any:
        if x.ndim not in self._ranks:
            wanted = " or ".join(map(str, self._ranks))
            raise ValueError(f"For {self.cls_name!r}: x has shape {x.shape}, not of rank {wanted}")
        choice = self.training if self.use_batch_statistics is None else self.use_batch_statistics
        normalise = self.bn_train if choice else self.bn_infer
        return normalise(x, self.gamma, self.beta, self.moving_mean, self.moving_variance)[0]

    def extend_repr(self) -> str:
        return f"num_features={self.num_features}, eps={self.eps}, momentum={1 - self.momentum:g}"


class BatchNorm1d(_BatchNorm):
    _ranks = 2, 3


class BatchNorm2d(_BatchNorm):
    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    _ranks = (5,)


class LayerNorm(Cell):
    def __init__(
        self, normalized_shape: Any, begin_norm_axis: int = -1, begin_params_axis: int = -1,
        gamma_init: Any = "ones", beta_init: Any = "zeros", epsilon: float = 1e-7,
    ) -> None:  # fmt: skip
        super().__init__()
        with naming("LayerNorm"):
            shape = check.several(check.positive)(normalized_shape, "normalized_shape")
        self.normalized_shape, self.epsilon = shape, epsilon
        self.gamma = Parameter(initializer(gamma_init, shape))
        self.beta = Parameter(initializer(beta_init, shape))
        self.layer_norm = fresh("LayerNorm", begin_norm_axis, begin_params_axis, epsilon)

    def construct(self, input_x: Any) -> Any:
        return self.layer_norm(input_x, self.gamma, self.beta)[0]


class GroupNorm(Cell):
    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True,
        gamma_init: Any = "ones", beta_init: Any = "zeros",
    ) -> None:  # fmt: skip
        super().__init__()
        with naming("GroupNorm"):
            if check.positive(num_channels, "num_channels") % check.positive(
                num_groups, "num_groups"
            ):
                raise check.wrong_value("num_groups", num_groups, "a divisor of num_channels")
        self.num_groups, self.num_channels, self.eps = num_groups, num_channels, eps
        self.gamma = Parameter(initializer(gamma_init, [num_channels]), requires_grad=affine)
        self.beta = Parameter(initializer(beta_init, [num_channels]), requires_grad=affine)

    def construct(self, x: Any) -> Any:
        return operator("group_norm", x, self.num_groups, self.gamma, self.beta, self.eps)
