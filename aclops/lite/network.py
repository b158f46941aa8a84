"""A built model: its graph, its settings and its modes. Both front ends are thin layers on it."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from aclops.core.dtypes import Array
from aclops.core.status import AclError
from aclops.core.view import Shape
from aclops.lite import affinity, progress, roles
from aclops.lite.errors import REENTRANT_ERROR, need, translated, unsupported
from aclops.lite.file.records import FLOAT32, Graph, Node
from aclops.lite.job import Job, Watcher
from aclops.lite.operators import Role
from aclops.lite.operators.updates import OPTIMIZERS
from aclops.lite.optimizers import Optimizers
from aclops.lite.segment import Plan

_EVALUATE, _TRAIN, _UPDATE = range(3)


@dataclass(frozen=True)
class Settings:
    threads: int = 0  # 0 follows the process's count
    cores: frozenset[int] = frozenset()
    half: bool = False
    half_batch_norm: bool = True
    loss_names: Sequence[str] | None = None  # by default the file's, or the usual ones
    trains: bool = False  # whether it was built for training


def _is_half(settings: Settings, node: Node) -> bool:
    """Gradients keep float32: without a scaled loss, small ones would vanish in float16."""
    role = roles.role(node)
    may_be = role is Role.FORWARD or (role is Role.BATCH_NORM and settings.half_batch_norm)
    is_exact = roles.is_gradient(node) or roles.is_loss(node, settings.loss_names or ())
    return settings.half and may_be and not is_exact


class Network:
    def __init__(self, graph: Graph, settings: Settings) -> None:
        roles.check_operators(graph)
        saved = progress.taken_from(graph)
        choices = settings.loss_names, saved.loss_names, roles.LOSS_NAMES
        names = next(tuple(choice) for choice in choices if choice is not None)
        self.graph, self.settings = graph, replace(settings, loss_names=names)
        values = enumerate(tensor.value for tensor in graph.tensors)
        self.weights = [k for k, value in values if value is not None and value.dtype == FLOAT32]
        self.optimizers = Optimizers(graph)
        self.optimizers.resume(saved)
        for_training = any(roles.is_for_training(node, names) for node in graph.nodes)
        if graph.subgraphs and self.optimizers.nodes:
            raise unsupported("a training model with control flow")
        self.can_train = settings.trains and for_training and not graph.subgraphs
        is_split = self.can_train or bool(self.optimizers.nodes)
        self._evaluated = roles.evaluation_outputs(graph, names) if is_split else graph.outputs
        self._forward = roles.needed(graph.nodes, self._evaluated) if is_split else graph.nodes
        self._changing = roles.written(graph, graph.nodes) if self.can_train else set()
        self._jobs: dict[int, Job] = {}
        self._lock, self._running = threading.RLock(), list[Job]()
        self.shapes = {number: graph.tensors[number].shape for number in graph.inputs}
        self.plan(False, self.shapes)

    def outputs(self, training: bool) -> Sequence[int]:
        return roles.training_outputs(self.graph) if training else self._evaluated

    def job(self, mode: int) -> Job:
        """`mode` may be a bool, for whether it trains."""
        if mode not in self._jobs:
            nodes, outputs = self._forward, () if mode == _UPDATE else self.outputs(bool(mode))
            if mode:
                own = self.optimizers
                nodes = own.step_nodes() if mode == _TRAIN else own.update_nodes()
            self._jobs[mode] = Job(
                self.graph, nodes, outputs, training=bool(mode),
                changing=self._changing | self.optimizers.constants,
                is_half=partial(_is_half, self.settings), threads=self.settings.threads,
            )  # fmt: skip
        return self._jobs[mode]

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Other threads wait. A callback may neither start a run nor change what runs."""
        with self._lock:
            need(not self._running, "the model is running", REENTRANT_ERROR)
            try:
                yield
            except (AclError, MemoryError) as error:
                raise translated(error) from None

    def plan(self, training: bool, shapes: dict[int, Shape]) -> Plan | None:
        """None if an input is still dynamic, or if shapes depend on the data."""
        with self.exclusive():
            job = self.job(training)
            given = [shapes[number] for number in job.inputs]
            return job.plan(given) if job.is_planned and all(-1 not in s for s in given) else None

    def run(
        self, training: bool, inputs: list[Array], outs: Sequence[Array] | None = None,
        watcher: Watcher | None = None,
    ) -> list[Array]:  # fmt: skip
        """As `Job.run`."""
        with self._lock:
            results = self._run(self.job(training), inputs, outs, watcher)
            if training and self.optimizers.multiplier > 1:
                self.optimizers.pending += 1
                if self.optimizers.pending >= self.optimizers.multiplier:
                    self.end_batch()
            return results

    def _run(
        self, job: Job, inputs: list[Array], outs: Sequence[Array] | None, watcher: Watcher | None
    ) -> list[Array]:
        need(not self._running, "the model is running", REENTRANT_ERROR)
        self._running.append(job)
        try:
            if not self.settings.cores:
                return job.run(inputs, outs, watcher)
            with affinity.pinned(self.settings.cores):
                return job.run(inputs, outs, watcher)
        except (AclError, MemoryError) as error:
            raise translated(error) from None
        finally:
            self._running.clear()

    def end_batch(self) -> None:
        """Applies the gradients that a virtual batch has summed so far."""
        with self.exclusive():
            if self.optimizers.pending:
                self.optimizers.divide_held_rates()
                self._run(self.job(_UPDATE), [], None, None)
                self.optimizers.clear()

    def _forget_training(self) -> None:
        self._jobs = {mode: job for mode, job in self._jobs.items() if mode == _EVALUATE}

    @property
    def rate(self) -> float:
        """The first optimizer's. A computed one is the next step's, or NaN if inputs count."""
        with self._lock:
            own = self.optimizers
            if own.rate is not None:
                return own.rate
            number = own.nodes[0].inputs[OPTIMIZERS[own.nodes[0].type].rate]
            # An assignment that precedes the optimizer has its effect in the same step.
            for node in reversed(self.graph.nodes[: self.graph.nodes.index(own.nodes[0])]):
                if node.type == "Assign" and node.inputs[0] == number:
                    number = node.inputs[1]
                    break
            job = Job(
                self.graph, roles.needed(self.graph.nodes, [number]), [number], training=False,
                changing=self._changing, is_half=partial(_is_half, self.settings), threads=1,
            )  # fmt: skip
            values: Array = np.empty(0) if job.inputs else job.run([])[0].ravel()
            return float(values[0]) / own.divisor if len(values) == 1 else math.nan

    def set_rate(self, rate: float) -> None:
        with self.exclusive():
            need(self.can_train and self.optimizers.nodes, "the model does not train an optimizer")
            if self.optimizers.set_rate(rate):
                self._forget_training()

    def set_virtual_batch(self, multiplier: int, rate: float, momentum: float) -> None:
        """A negative rate is the chosen one over the multiplier, and momentum the file's."""
        with self.exclusive():
            need(self.can_train, "the model cannot train")
            need(momentum <= 1, f"the momentum is {momentum}, but must be at most 1")
            own, is_on = self.optimizers, multiplier > 1
            if multiplier != own.multiplier:  # a resumed program may ask for the same again
                self.end_batch()
            if not is_on:
                own.restore_rates()
            elif rate < 0:
                own.divide_rates(multiplier)
            else:
                own.set_rate(rate, is_virtual=True)
            own.multiplier = max(multiplier, 1)
            own.momentum = momentum if is_on and momentum >= 0 else None
            self._forget_training()

    def release(self, number: int) -> None:
        """Lets the caller write a constant at any time, so that it cannot stay packed."""
        with self._lock:
            if number not in self._changing:
                self._changing.add(number)
                self._jobs = {}
                for job in self._running:
                    job.release(number)

    def replace(self, values: dict[int, Array]) -> None:
        """Makes these arrays the constants' memory."""
        with self._lock:
            for number, value in values.items():
                self.graph.tensors[number].value = value
                self.graph.tensors[number].shape = value.shape
            self._jobs = {}

    def update(self, values: dict[int, Array]) -> None:
        """Copies new weights in. One that keeps its shape keeps its memory."""
        with self.exclusive():
            copies = {number: value.copy() for number, value in values.items()}
            for number, value in copies.items():
                old = self.graph.tensors[number].value
                if old is not None and old.shape == value.shape:
                    old[...] = value
                    if number in self._changing:
                        continue
                    value = old
                self.replace({number: value})
