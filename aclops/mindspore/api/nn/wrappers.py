"""The Cells that join a network with its loss, its gradients or its optimiser."""

from __future__ import annotations

from typing import Any

from aclops.mindspore.api.dtype import float32
from aclops.mindspore.api.functions import table as F
from aclops.mindspore.api.gradients import GradOperation, differentiated
from aclops.mindspore.api.hooks import tensors_in
from aclops.mindspore.api.nn.cell import Cell
from aclops.mindspore.api.parameter import ParameterTuple

__all__ = [
    "ForwardValueAndGrad", "ParameterUpdate", "TrainOneStepCell", "WithEvalCell", "WithGradCell",
    "WithLossCell",
]  # fmt: skip


class WithLossCell(Cell):
    def __init__(self, backbone: Any, loss_fn: Any) -> None:
        super().__init__(auto_prefix=False)
        self._backbone, self._loss_fn = backbone, loss_fn

    @property
    def backbone_network(self) -> Any:
        return self._backbone

    def construct(self, data: Any, label: Any) -> Any:
        return self._loss_fn(self._backbone(data), label)


class WithEvalCell(Cell):
    """Gives the loss, the outputs and the label."""

    def __init__(self, network: Any, loss_fn: Any, add_cast_fp32: bool = False) -> None:
        super().__init__(auto_prefix=False)
        self._network, self._loss_fn, self.add_cast_fp32 = network, loss_fn, add_cast_fp32

    def construct(self, data: Any, label: Any) -> Any:
        outputs = self._network(data)
        if self.add_cast_fp32:
            outputs = outputs.astype(float32)
            label = label.astype(float32) if label._data.dtype.kind == "f" else label
        return self._loss_fn(outputs, label), outputs, label


class WithGradCell(Cell):
    """Gives the gradients of the network's trainable Parameters, and sets it to train."""

    def __init__(self, network: Any, loss_fn: Any = None, sens: Any = None) -> None:
        super().__init__(auto_prefix=False)
        self.network = network if loss_fn is None else WithLossCell(network, loss_fn)
        self.weights, self.sens = ParameterTuple(network.trainable_params()), sens
        self.network.set_train()

    def construct(self, *inputs: Any) -> Any:
        return differentiated(self.network, inputs, {}, (), tuple(self.weights), self.sens)[2]


class ForwardValueAndGrad(Cell):
    """Gives the output, and the gradients that a `GradOperation` with those flags gives."""

    def __init__(
        self, network: Any, weights: Any = None, get_all: bool = False, get_by_list: bool = False,
        sens_param: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(auto_prefix=False)
        self.network, self.grad = network, GradOperation(get_all, get_by_list, sens_param)
        self.weights = ParameterTuple(weights if get_by_list else ())

    def construct(self, *inputs: Any) -> Any:
        return self.grad(self.network, self.weights).with_value(*inputs)


class TrainOneStepCell(Cell):
    """Runs the network once, gives the gradients of `sens` times its output to the optimiser, and
    returns that output."""

    def __init__(self, network: Any, optimizer: Any, sens: float = 1.0) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.optimizer, self.sens = network, optimizer, sens
        self.weights = optimizer.parameters
        # For subclasses with a `construct` of their own.
        self.grad = GradOperation(get_by_list=True, sens_param=True)
        self.grad_reducer, self.reducer_flag = _unchanged, False

    def construct(self, *inputs: Any) -> Any:
        def seeds(outputs: Any) -> Any:
            return [self.sens] * len(tensors_in(outputs))

        loss, _, found = differentiated(self.network, inputs, {}, (), tuple(self.weights), seeds)
        self.optimizer(self.grad_reducer(found))
        return loss


def _unchanged(gradients: Any) -> Any:
    return gradients


class ParameterUpdate(Cell):
    def __init__(self, param: Any) -> None:
        super().__init__(auto_prefix=False)
        self._param = param

    def construct(self, x: Any) -> Any:
        F.assign(self._param, x)
        return x
