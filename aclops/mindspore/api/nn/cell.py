"""Cell, the base of all networks. Its parameters and children are its plain attributes."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator
from types import MappingProxyType
from typing import Any, Self

from aclops.mindspore.api import hooks, jit, tape
from aclops.mindspore.api.context import GRAPH_MODE, eagerly, settings
from aclops.mindspore.api.dtype import float16, float32
from aclops.mindspore.api.parameter import UNNAMED, Parameter
from aclops.mindspore.api.tensor import Tensor
from aclops.mindspore.framework import attributes as check
from aclops.mindspore.framework.errors import naming

__all__ = ["Cell"]


class HookHandle:
    def __init__(self, cell: Cell, entry: tuple[str, Any]) -> None:
        self._cell, self._entry = cell, entry

    def remove(self) -> None:
        self._cell._hooks = tuple(hook for hook in self._cell._hooks if hook is not self._entry)


class Cell:
    """A subclass makes its layers and Parameters in `__init__`, and computes in `construct`."""

    training = requires_grad = False
    _auto_prefix = _casts_parameters = True
    _hooks: tuple[tuple[str, Any], ...] = ()  # each with its kind
    _float: Any = None  # the dtype of `to_float`
    _prefix = ""  # of its Parameters' names, for children that are added later
    bprop: Any

    def __init__(self, auto_prefix: bool = True, flags: dict[str, Any] | None = None) -> None:
        self._auto_prefix = auto_prefix
        self.add_flags(**flags or {})

    def construct(self, *inputs: Any, **keywords: Any) -> Any:
        raise NotImplementedError(f"{self.cls_name} must define construct")

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        if settings["mode"] == GRAPH_MODE:
            return jit.run(self, self.training, self._run, inputs, keywords)
        return self._run(*inputs, **keywords)

    def _run(self, *inputs: Any, **keywords: Any) -> Any:
        if self._hooks:
            return self._with_hooks(inputs, keywords)
        return self._forward(inputs, keywords)

    def _forward(self, inputs: Any, keywords: Any) -> Any:
        construct = self._in_float if self._float else self.construct
        if not (tape.tapes and hasattr(self, "bprop")):
            return construct(*inputs, **keywords)
        if keywords or tape.following([weight._data for weight in self.trainable_params()]):
            raise RuntimeError(
                f"{self.cls_name} has a bprop, which gives gradients only to positional inputs, "
                "and not to keywords or its own Parameters"
            )
        return hooks.with_bprop(self.cls_name, construct, self.bprop, *inputs)

    def _in_float(self, *inputs: Any, **keywords: Any) -> Any:
        """The inputs and the Cell's own weights are cast for this call."""

        def cast(array: Any) -> Any:
            return tape.cast(array, self._float._numpy) if array.dtype.kind == "f" else array

        weights = self.trainable_params(recurse=False) if self._casts_parameters else []
        kept = [weight._data for weight in weights]
        given = hooks.with_arrays(inputs, [cast(t._data) for t in hooks.tensors_in(inputs)])
        try:
            for weight in weights:
                weight._data = cast(weight._data)
            return self.construct(*given, **keywords)
        finally:
            for weight, array in zip(weights, kept, strict=True):
                weight._data = array

    def _with_hooks(self, inputs: Any, keywords: Any) -> Any:
        eagerly("a Cell's hook")
        name, arrived = f"{self.cls_name}({id(self)})", list[Any]()

        def through(wanted: str, value: Any, *before: Any) -> Any:
            for kind, hook in self._hooks:
                answer = hook(name, *before, value) if kind == wanted else None
                is_bare = wanted != "forward" and not isinstance(answer, tuple)
                value = value if answer is None else (answer,) if is_bare else answer
            return value

        inputs = through("before", inputs)
        given = hooks.intercepted(name, inputs, lambda found: through("back", found, *arrived[-1:]))
        output = hooks.intercepted(name, self._forward(given, keywords), arrived.append)
        return through("forward", output, inputs)

    def _hooked(self, kind: str, hook_fn: Any) -> HookHandle:
        with naming(self.cls_name):
            self._hooks += ((kind, check.function(hook_fn, "hook_fn")),)
        return HookHandle(self, self._hooks[-1])

    def register_forward_pre_hook(self, hook_fn: Any) -> HookHandle:
        """`hook_fn(cell_id, inputs)` may return other inputs."""
        return self._hooked("before", hook_fn)

    def register_forward_hook(self, hook_fn: Any) -> HookHandle:
        """`hook_fn(cell_id, inputs, output)` may return another output."""
        return self._hooked("forward", hook_fn)

    def register_backward_hook(self, hook_fn: Any) -> HookHandle:
        """`hook_fn(cell_id, grad_input, grad_output)` gets the gradients that arrive and those
        that go on to the Cell's inputs, and may return others for the latter."""
        return self._hooked("back", hook_fn)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter):
            value.name = name if value.name == UNNAMED else value.name
        elif isinstance(value, Tensor) and isinstance(old := getattr(self, name, None), Parameter):
            old.set_data(value)
            return
        elif isinstance(value, Cell):
            if self._auto_prefix:
                value.update_parameters_name(f"{self._prefix}{name}.")
        elif _lists_parameters(value):
            for k, entry in enumerate(value):
                entry.name = f"{name}.{k}" if entry.name == UNNAMED else entry.name
            # Their names of this moment, which a parent's prefix must not change.
            names = getattr(self, "_names_in_lists", {}) | {name: [p.name for p in value]}
            object.__setattr__(self, "_names_in_lists", names)
        object.__setattr__(self, name, value)

    @property
    def cls_name(self) -> str:
        return self.__class__.__name__

    @property
    def _cells(self) -> Any:
        found = {n: item for n, item in vars(self).items() if issubclass(type(item), Cell)}
        return MappingProxyType(found)

    def _own_parameters(self) -> Iterator[tuple[str, Parameter]]:
        for name, item in list(vars(self).items()):
            if issubclass(type(item), Parameter):
                yield name, item
            elif _lists_parameters(item):
                names = getattr(self, "_names_in_lists", {}).get(name, ())
                yield from ((names[k] if k < len(names) else p.name, p) for k, p in enumerate(item))

    def insert_child_to_cell(self, child_name: str, child_cell: Cell) -> None:
        if not isinstance(child_cell, Cell):
            raise TypeError(f"For {self.cls_name!r}: the child is {child_cell!r}, not a Cell")
        object.__setattr__(self, child_name, child_cell)

    def insert_param_to_cell(self, param_name: str, param: Parameter) -> None:
        if not isinstance(param, Parameter):
            raise TypeError(f"For {self.cls_name!r}: param is a {type(param).__name__}")
        setattr(self, param_name, param)

    def name_cells(self) -> OrderedDict[str, Cell]:
        """The children, each under its first name."""
        firsts = {id(cell): name for name, cell in reversed(self._cells.items())}
        return OrderedDict((n, cell) for n, cell in self._cells.items() if firsts[id(cell)] == n)

    def cells(self) -> Any:
        return self.name_cells().values()

    def cells_and_names(
        self, cells: set[int] | None = None, name_prefix: str = ""
    ) -> Iterator[tuple[str, Cell]]:
        """This Cell and all below it, each once."""
        seen = set() if cells is None else cells
        if id(self) not in seen:
            seen.add(id(self))
            yield name_prefix, self
            for name, cell in self._cells.items():
                yield from cell.cells_and_names(seen, f"{name_prefix}.{name}".lstrip("."))

    def parameters_and_names(
        self, name_prefix: str = "", expand: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        seen = set()
        cells = self.cells_and_names(None, name_prefix) if expand else [(name_prefix, self)]
        for prefix, cell in cells:
            for name, parameter in cell._own_parameters():
                if id(parameter) not in seen:
                    seen.add(id(parameter))
                    yield f"{prefix}.{name}" if prefix else name, parameter

    def get_parameters(self, expand: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.parameters_and_names(expand=expand))

    def trainable_params(self, recurse: bool = True) -> list[Parameter]:
        return [p for p in self.get_parameters(recurse) if p.requires_grad]

    def untrainable_params(self, recurse: bool = True) -> list[Parameter]:
        return [p for p in self.get_parameters(recurse) if not p.requires_grad]

    def parameters_dict(self, recurse: bool = True) -> OrderedDict[str, Parameter]:
        return OrderedDict((p.name, p) for p in self.get_parameters(recurse))

    def update_parameters_name(self, prefix: str = "", recurse: bool = True) -> None:
        for name, parameter in self.parameters_and_names(expand=recurse):
            parameter.name = prefix + name
        for name, cell in self.cells_and_names() if recurse else [("", self)]:
            cell._prefix = f"{prefix}{name}." if name else prefix

    def init_parameters_data(self) -> dict[Parameter, Parameter]:
        """They have their data already."""
        return {parameter: parameter for parameter in self.get_parameters()}

    def add_flags(self, **flags: Any) -> Self:
        """They become attributes."""
        for name, value in flags.items():
            object.__setattr__(self, name, value)
        return self

    def add_flags_recursive(self, **flags: Any) -> Self:
        for _, cell in self.cells_and_names():
            cell.add_flags(**flags)
        return self

    def set_train(self, mode: bool = True) -> Self:
        return self.add_flags_recursive(training=bool(mode))

    def set_grad(self, requires_grad: bool = True) -> Self:
        """Gradients work without it, as a call is recorded whenever it is differentiated."""
        return self.add_flags(requires_grad=requires_grad)

    def to_float(self, dst_type: Any) -> Self:
        """This Cell and those below it compute in that dtype. Their Parameters keep their own."""
        if dst_type not in (float16, float32):
            raise ValueError(f"For 'to_float': dst_type is {dst_type}, not float16 or float32")
        return self.add_flags_recursive(_float=dst_type)

    def extend_repr(self) -> str:
        return ""

    def __repr__(self) -> str:
        lines = [f"({name}): {cell!r}" for name, cell in self._cells.items()]
        if not lines:
            return f"{self.cls_name}<{self.extend_repr()}>"
        text = "\n".join(["", *filter(None, [self.extend_repr()]), *lines, ">"])
        return f"{self.cls_name}<" + text.replace("\n", "\n  ")


def _lists_parameters(item: Any) -> bool:
    is_list = issubclass(type(item), tuple | list) and len(item) > 0
    return is_list and all(issubclass(type(entry), Parameter) for entry in item)
