"""`mindspore` for tests. `aclops.dropin.enable` would also change this process's PyTorch."""

import contextlib
import logging
import sys
from pathlib import Path

import numpy as np

import aclops.dropin

SITE = str(Path(aclops.dropin.__file__).parent / "site")
sys.path.append(SITE)
import mindspore as ms  # noqa: E402

sys.path.remove(SITE)


class _Fallbacks(logging.Handler):
    def emit(self, record):
        self.found.append(record.getMessage())


@contextlib.contextmanager
def in_mode(mode):
    """Gives the list of the reasons why calls were not compiled."""
    log, handler, before = (
        logging.getLogger("aclops.mindspore"),
        _Fallbacks(),
        ms.get_context("mode"),
    )
    handler.found = []
    log.addHandler(handler), log.setLevel(logging.INFO), ms.set_context(mode=mode)
    try:
        yield handler.found
    finally:
        log.removeHandler(handler), log.setLevel(logging.NOTSET), ms.set_context(mode=before)


def normal(*shape, seed=0):
    return np.random.default_rng(seed + len(shape)).standard_normal(shape, np.float32)


def assert_close(found, expected, tolerance=1e-5):
    if isinstance(expected, tuple | list) and isinstance(found, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, tolerance)
        return
    assert isinstance(found, ms.Tensor)
    expected = np.asarray(expected.detach() if hasattr(expected, "detach") else expected)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found.asnumpy(), expected, tolerance, tolerance)


def in_both_modes(call, *, compiles=True):
    """The results of an eager call, and of the call in graph mode that is compiled."""
    with in_mode(ms.PYNATIVE_MODE):
        eager = call()
    with in_mode(ms.GRAPH_MODE) as fallbacks:
        call()
        compiled = call()
    assert bool(fallbacks) != compiles, fallbacks
    return eager, compiled
