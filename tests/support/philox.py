"""The random stream in NumPy, written from the definition of Philox4x32-10."""

import numpy as np


def philox(counter, key):
    """Four words from four words of counter, which may be arrays, and two of key."""
    words, key = [np.asarray(word, np.uint64) for word in counter], list(key)
    for _ in range(10):
        high0, low0 = np.divmod(words[0] * np.uint64(0xD2511F53), np.uint64(1 << 32))
        high1, low1 = np.divmod(words[2] * np.uint64(0xCD9E8D57), np.uint64(1 << 32))
        words = [high1 ^ words[1] ^ key[0], low1, high0 ^ words[3] ^ key[1], low0]
        key = [(key[0] + 0x9E3779B9) % (1 << 32), (key[1] + 0xBB67AE85) % (1 << 32)]
    return np.stack(np.broadcast_arrays(*words), axis=-1).astype(np.uint32)


def bits(shape, dtype, seed, offset):
    """The start of a stream, as an array of integers."""
    count = int(np.prod(shape))
    blocks = np.arange(count * np.dtype(dtype).itemsize // 16 + 1)
    seed, offset = (divmod(int(word) % (1 << 64), 1 << 32)[::-1] for word in (seed, offset))
    words = philox([blocks, 0, *offset], seed)
    return words.reshape(-1).view(dtype)[:count].reshape(shape)


def normals(shape, size, seed, offset):
    """Standard normal values in float64, from words of `size` bytes."""
    count, scale = int(np.prod(shape)), 2.0 ** (-8 * size)
    pairs = bits((count // 2 + 1, 2), f"u{size}", seed, offset)
    radius = np.sqrt(-2 * np.log(((pairs[:, 0] + 0.5) * scale).astype(f"f{size}").astype(float)))
    values = radius * np.exp(2j * np.pi * scale * pairs[:, 1].astype(f"i{size}"))
    return values.view(np.float64)[:count].reshape(shape)
