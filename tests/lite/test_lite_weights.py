"""Stored weights: each encoding is written here from its definition, and read back."""

import struct

import numpy as np
import pytest
from support.lite import close, normal

from aclops import AclError
from aclops.lite import Model
from aclops.lite.file import reader
from aclops.lite.file.records import Graph
from aclops.lite.file.schema import quant_params
from aclops.lite.file.writer import write

Q = np.random.default_rng(0).integers(-6, 6, (4, 5))
Q[1:3] = 1


def params(count=1, **fields):
    made = quant_params(count)
    for name, values in fields.items():
        made[name] = values
    return made


def stored(value, operator="AddFusion", version="", position=1, attributes=(), **fields):
    """A file whose tensor 0 is the weight."""
    graph = Graph(version=version)
    weight = graph.constant(value)
    if "data" in fields:
        fields["data"] = np.frombuffer(fields["data"], np.uint8)
    graph.tensors[weight].stored = fields
    inputs = [graph.input("x", (1,))]
    inputs.insert(position, weight)
    inputs += [[1]] * (operator == "Gather")
    graph.outputs = [graph.node(operator, *inputs, **dict(attributes))]
    graph.nodes[0].quant_type = 4
    return write(graph)


def decoded(*given, **fields):
    value = reader.read(stored(*given, **fields)).tensors[0].value
    assert value.dtype == np.float32
    return value


def highest_first(*fields):
    bits = "".join(format(int(n), f"0{width}b") for ns, width in fields for n in ns if width)
    return np.packbits([int(bit) for bit in bits]).tobytes()


def palette(values, width):
    entries, indices = np.unique(values, return_inverse=True)
    size = len(entries)
    return (
        ([size % (1 << width)], width), (entries + (1 << width - 1), width),
        (indices.ravel(), (size - 1).bit_length()),
    )  # fmt: skip


def entropy_coded(values, dtype, log=6):
    """Goes backwards: from each state, finds the one of the wanted symbol that leads there."""
    symbols, places = np.unique(values, return_inverse=True)
    states = 1 << log
    frequencies = np.full(len(symbols), 2)
    frequencies[0] += states - frequencies.sum()
    owner = np.empty(states, int)
    for k, symbol in enumerate(np.repeat(range(len(symbols)), frequencies)):
        owner[k * (states // 2 + states // 8 + 3) % states] = symbol
    moves = []
    for state, symbol in enumerate(owner):
        x = int(frequencies[symbol] + (owner[:state] == symbol).sum())
        width = log + 1 - x.bit_length()
        moves.append((symbol, width, (x << width) - states))
    state, queue, length = 0, 0, 0
    for wanted in places.ravel():
        earlier, width, base = next(
            (k, n, b)
            for k, (s, n, b) in enumerate(moves)
            if s == wanted and 0 <= state - b < 1 << n
        )
        queue, length, state = queue << width | state - base, length + width, earlier
    queue, length = queue << log | state, length + log
    count, spare = -(-length // 64), -length % 64
    words = np.frombuffer((queue << spare).to_bytes(8 * count, "little"), "<u8")[::-1]
    pad = bytes(4 * (len(symbols) % 2))
    parts = frequencies.astype("<u4").tobytes(), pad, symbols.astype(dtype).tobytes(), pad
    head = struct.pack("<HHI", len(symbols), log, count)
    return head + b"".join(parts) + words.tobytes() + bytes([64 - spare])


def test_float16_is_widened():
    close(decoded(normal(3, 2).astype(np.float16)), normal(3, 2).astype(np.float16), 0)


def test_scales_zero_points_and_corrections():
    scale, zero, spread = np.array([[0.5, 2, 3, 4], [1, 0, -2, 3], [1.5, 11, -1, 0.5]])[..., None]
    fields = params(4, scale=scale.T, zeroPoint=zero.T, varCorr=spread.T, meanCorr=0.25)
    wanted = (Q - zero) * scale * [[1.5], [1], [1], [0.5]] + 0.25
    close(decoded(Q.astype(np.int8), quantParams=fields), wanted)
    one = params(scale=0.5, zeroPoint=300, varCorr=2, meanCorr=1, numBits=16)
    close(decoded((Q * 900).astype(np.int16), quantParams=one), (Q * 900 - 300) / 2)
    clusters = normal(256)
    close(
        decoded(Q.astype(np.int8), quantParams=params(), quantClusters=clusters), clusters[Q + 128]
    )


@pytest.mark.parametrize(
    ("operator", "version", "attributes", "axis"),
    [
        ("Conv2DFusion", "2.0.0", {}, 0),
        ("MatMulFusion", "1.6.0", {}, 3),
        ("MatMulFusion", "1.10.0", {"transpose_b": True}, 2),
        ("MatMulFusion", "1.5.0", {}, 1),
        ("MatMulFusion", "", {"transpose_b": True}, 0),
        ("Conv2dTransposeFusion", "1.8.1", {"group": 1}, 3),
        ("Conv2dTransposeFusion", "1.7.0", {"group": 1}, 0),
        ("Gather", "2.2.0.20231010", {}, 1),
    ],
)
def test_the_channel_axis(operator, version, attributes, axis):
    fields = {"quantParams": params(2, scale=[1, 3]), "position": int(operator != "Gather")}
    version = version and f"MindSpore Lite {version}"
    found = decoded(np.ones((2,) * 4, np.int8), operator, version, attributes=attributes, **fields)
    assert (np.moveaxis(found, axis, 3) == [1, 3]).all()


def encodings():
    for width in (4, 7, 11):
        number = sum(int(q + (1 << width - 1)) << width * k for k, q in enumerate(Q.ravel()))
        yield 4 * (width != 7), width, number.to_bytes(-(-Q.size * width // 8), "little")
    yield 1, 5, highest_first(*palette(Q, 5))
    places = np.flatnonzero(Q.ravel() != 1)
    gaps = np.diff(places, prepend=-1) - 1
    yield 2, 8, highest_first(([5], 8), ([len(places)], 32), *palette(Q.flat[places], 8), (gaps, 5))
    yield 5, 8, entropy_coded(Q, "<i4")


@pytest.mark.parametrize(("kind", "width", "data"), list(encodings()), ids=lambda x: str(x)[:2])
def test_packed_integers(kind, width, data):
    fields = {"quantParams": params(4, scale=[1, 2, 3, 4], zeroPoint=1, numBits=width)}
    fields["weightQuantCompressType"] = kind
    close(decoded(Q.astype(np.int8), data=data, **fields), (Q - 1) * [[1], [2], [3], [4]], 0)
    with pytest.raises(AclError, match="ends too early"):
        decoded(Q.astype(np.int8), data=data[:-2], **fields)


def test_entropy_coded_floats():
    value = (np.tile(Q, 7) / 4).astype(np.float32)
    close(decoded(value, data=entropy_coded(value, "<f4"), weightQuantCompressType=3), value, 0)


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"enableHuffmanCode": True}, -7, "Huffman"),
        ({"weightQuantCompressType": 6}, -7, "type 6"),
        ({"externalData": [{"location": "weights.bin"}]}, -7, "side file"),
        ({"quantParams": params(3)}, -1, "3 scales"),
        ({"quantParams": params(numBits=40)}, -1, "40 bits"),
        ({"quantParams": params(), "quantClusters": [1.0]}, -1, "clusters"),
        ({"dims": [4, 6]}, -1, "needs 24"),
        ({"dims": [1 << 14] * 2, "weightQuantCompressType": 2}, -1, "256 MiB"),
        ({"dims": [1 << 30] * 3}, -1, "2 GiB"),
    ],
)
def test_bad_weights_are_refused(fields, status, words):
    with pytest.raises(AclError, match=words) as caught:
        Model(stored(Q.astype(np.int8), **fields))
    assert caught.value.status == status
