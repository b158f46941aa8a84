"""What the specs of the recurrent networks leave out."""

import numpy as np
import pytest
import torch
from specs.rnn import network
from support.arrays import Maker, assert_close, assert_same_bits, to_numpy, to_torch
from support.phases import assert_refused, status_of

import aclops


def test_the_plan_does_not_grow_with_the_sequence():
    plans = [aclops.plan(aclops.lstm, *network(Maker("f"), 4, n, 4, 6, 37)) for n in (100, 10_000)]
    assert len(plans[0].steps) == len(plans[1].steps)


def test_any_team_gives_the_same_bits():
    arguments, results = network(Maker("f"), 4, 40, 4, 6, 270), []
    for threads in (1, 2, 7):
        aclops.set_num_threads(threads)
        results.append(aclops.lstm(*arguments))
    assert_close(results[0], to_numpy(torch.lstm(*to_torch(arguments))), slack=3)
    assert_same_bits(results[1:], results[:-1])


@pytest.mark.parametrize(
    ("sizes", "words"),
    [
        ([2, 3], "[1] is 3"),
        ([4, 1], "[0] is 4"),
        ([3, 3, -1], "[2] is -1"),
        ([3, 3], "add up to 6"),
    ],
)
def test_bad_batch_sizes_are_a_fault(sizes, words):
    _, hx, params, *settings = network(Maker("f"), 3, 1, 3, 5, 7)
    x, outputs = np.ones((5, 5), "f"), [np.empty((5, 7), "f"), np.empty_like(hx), *[None] * 5]
    status = status_of("aclnnGRU", x, params, hx, np.array(sizes), *settings, *outputs)
    assert_refused(status, 507035, "batch_sizes", words)


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [(1, [], "hx has 0"), (3, False, "must have 4"), (4, 0, "num_layers"), (4, 2**62, "shape"),
     (5, 0.5, "no seed"), (5, np.nan, "from 0 to 1")],
)  # fmt: skip
def test_refusals(place, value, words):
    arguments = network(Maker("f"), 4, 2, 3, 5, 7, layers=2)
    arguments[6], arguments[place] = True, value
    with pytest.raises(aclops.AclError, match=words):
        aclops.lstm(*arguments)
