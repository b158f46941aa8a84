"""A vector quicksort of words, which sorts only as much as a range of ranks needs.

Each partition moves its words from one of two buffers to the other, and a network finishes the
short ranges. After an uneven split the next pivot halves the range of values instead of guessing
the median, so no input takes more than a pass or two for each bit of a word.
"""

from __future__ import annotations

from aclops.codegen.dsl import (
    INT64, UINT8, Value, Var, at, copy_bytes, count_ones, either, first_lanes, fold, greater, index,
    lesser, local, loop, mask_bits, repeat_while, routine, when, where,
)  # fmt: skip
from aclops.codegen.permute import chosen_first
from aclops.kernels.sort.network import sort_lanes, sort_vectors
from aclops.kernels.sort.words import Words, WordType

# The smaller part of a split goes first, so each waiting range is twice as long as the next.
_MAX_WAITING = 64
_UNROLL = 4
# Even where a network this large spills, it costs less than one more partition.
_LEAF_REGISTERS = 16


def _sort_leaf(word: WordType, to: Value, source: Value, count: Value, vectors: int) -> None:
    """Sorts with the smallest network, of at most so many vectors, that holds the words."""
    if vectors == 1:
        word.store(to, sort_lanes(word.load(source, count)), count)
        return
    half = vectors // 2 * word.lanes
    for is_short in either(count <= half):
        if is_short:
            _sort_leaf(word, to, source, count, vectors // 2)
            continue
        places = [(None if k < half else count, k) for k in range(0, 2 * half, word.lanes)]
        ordered = sort_vectors([word.load(source, *place) for place in places])
        for words, place in zip(ordered, places, strict=True):
            word.store(to, words, *place)


def _split(words: Words, mask: Value, *, keep_rest: bool) -> tuple[Words, Value]:
    moved = words.each(lambda limb: chosen_first(limb, mask, keep_rest=keep_rest))
    return moved, count_ones(mask_bits(mask))


def _partition(word: WordType, to: Value, source: Value, count: Value, pivot: Words) -> Value:
    """Moves the words up to the pivot to the front of `to`, and counts them."""
    size, lanes = word.size, word.lanes
    # The odd words go first. The gap in `to` is then a whole number of vectors, so a full store
    # at each of its ends spoils nothing.
    odd = count & (lanes - 1)
    words, present = word.load(source, odd), first_lanes(odd, lanes)
    is_low = words <= pivot
    lows, low_count = _split(words, is_low & present, keep_rest=False)
    highs, high_count = _split(words, ~is_low & present, keep_rest=False)
    word.store(to, lows, low_count)
    word.store(to + (count - high_count) * size, highs, high_count)
    front = Var(low_count)

    def move(start: Value, vectors: int) -> None:
        # All the loads come before the stores, whose addresses are known late.
        loaded = [word.load(source + start * size, None, k * lanes) for k in range(vectors)]
        splits = [_split(words, words <= pivot, keep_rest=True) for words in loaded]
        for k, (words, low_count) in enumerate(splits, 1):
            word.store(to + front.value * size, words)
            word.store(to + (front.value + (count - start - k * lanes)) * size, words)
            front.value += low_count

    singles = count & (_UNROLL * lanes - 1)
    for i in loop(odd, singles, lanes):
        move(i, 1)
    for i in loop(singles, count, _UNROLL * lanes):
        move(i, _UNROLL)
    return front.value


@routine
def partition(to: Value, source: Value, count: Value, pivot: Value, *, word: WordType) -> Value:
    """`pivot` is the address of a word."""
    return _partition(word, to, source, count, word.load(pivot, lanes=1))


def _likely_median(word: WordType, source: Value, count: Value) -> Words:
    step = (count - word.lanes) >> 3
    a, b, c = (word.load(source + k * step * word.size) for k in (1, 4, 7))
    low, high = a.exchange(b)
    medians = sort_lanes(low.exchange(high.exchange(c)[0])[1])
    return medians.shuffle(medians, [(word.lanes - 1) // 2])


def _middle_value(word: WordType, source: Value, count: Value) -> tuple[Words, Value]:
    """A pivot that halves the range of the first limb that varies, and whether any does."""
    first = word.load(source)
    bounds = [(Var(limb), Var(limb)) for limb in first.limbs]
    for i in loop(0, count, word.lanes):
        words = word.load(source + lesser(i, count - word.lanes) * word.size)
        for (low, high), limb in zip(bounds, words.limbs, strict=True):
            low.value, high.value = lesser(low.value, limb), greater(high.value, limb)
    limbs, varies = [], index(0) != 0
    for low, high in bounds:
        least, most = fold(low.value, lesser).bits("i"), fold(high.value, greater).bits("i")
        limbs.append(where(varies, most, (least & most) + ((least ^ most) >> 1)).bits(word.limb))
        varies |= least != most
    return Words(limbs), varies


@routine
def sort_words(
    words: Value, spare: Value, total: Value, first: Value, last: Value, *, word: WordType
) -> None:
    """Puts the ranks from `first` to `last` in their places in `words`. The rest is spoilt."""
    size, vectors = word.size, _LEAF_REGISTERS // word.limbs
    starts, counts, buffers, unevens = (local(_MAX_WAITING, INT64) for _ in range(4))
    waiting, pivot = Var(0), local(word.limbs, word.limb).address

    def push(start: Value, count: Value, buffer: Value, uneven: Value | int) -> None:
        top = waiting.value
        starts[top], counts[top], buffers[top], unevens[top] = start, count, buffer, uneven
        waiting.value += ((count > 0) & (start < last) & (start + count > first)).to(INT64)

    def divide(start: Value, count: Value, buffer: Value) -> None:
        other = words + spare - buffer
        to, source = other + start * size, buffer + start * size
        lows = _partition(word, to, source, count, word.load(pivot, lanes=1))
        few, lows_are_few = lesser(lows, count - lows), 2 * lows < count
        push(start + where(lows_are_few, lows, 0), count - few, other, few < count >> 3)
        push(start + where(lows_are_few, 0, lows), few, other, 0)

    push(index(0), total, words, 0)
    with repeat_while(lambda: waiting.value > 0):
        waiting.value -= 1
        start, count, buffer = (column[waiting.value] for column in (starts, counts, buffers))
        home, source = words + start * size, buffer + start * size
        for is_leaf in either(count <= vectors * word.lanes):
            if is_leaf:
                _sort_leaf(word, home, source, count, vectors)
                continue
            varies = Var(count > 0)
            for is_uneven in either(unevens[waiting.value] != 0):
                if is_uneven:
                    middle, varies.value = _middle_value(word, source, count)
                word.store(pivot, middle if is_uneven else _likely_median(word, source, count))
            with when(varies.value):
                divide(start, count, buffer)
            with when(~varies.value):
                copy_bytes(at(home, UINT8), at(source, UINT8), count * size)
