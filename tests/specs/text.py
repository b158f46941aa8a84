import numpy as np
import torch
from support.spec import call, spec


def banned(scores, tokens, ngram_size):
    out = scores.clone()
    for place in np.ndindex(*scores.shape[:-1]):
        line = tokens[place].tolist()
        for start in range(len(line) - ngram_size + 1):
            *prefix, word = line[start : start + ngram_size]
            if prefix == line[len(line) - len(prefix) :]:
                out[(*place, word)] = torch.finfo(out.dtype).min
    return out


def ban_samples(make):
    for shape, length, size in [
        ((2, 3, 5), 41, 3), ((4, 9), 7, 1), ((3,), 70, 4), ((2, 2), 3, 3), ((2, 2), 2, 5),
        ((2, 3), 0, 1), ((0, 3), 4, 2),
    ]:  # fmt: skip
        yield call(make(shape), make.index((*shape[:-1], length), shape[-1], "int32"), size)


spec("ban_repeated_ngrams", ban_samples, banned, slack=0)


def levenshtein(a, b):
    row = list(range(len(b) + 1))
    for x in a:
        above, row = row, [row[0] + 1]
        for j, y in enumerate(b):
            row.append(min(above[j] + (x != y), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def distances(first_indices, first, second_indices, second, size, normalize=False):
    def sequence(indices, values, place):
        pairs = zip(indices.tolist(), values.tolist(), strict=True)
        return [value for index, value in pairs if tuple(index[:-1]) == place]

    out = torch.zeros(size)
    for place in np.ndindex(*size):
        a, b = sequence(first_indices, first, place), sequence(second_indices, second, place)
        out[place] = levenshtein(a, b)
        out[place] /= len(b) if normalize and (a or b) else 1
    return out


def distance_samples(make):
    def sparse(lengths):
        lengths = np.array(lengths)
        indices = np.argwhere(np.arange(lengths.max(initial=0)) < lengths[..., None])
        return np.ascontiguousarray(indices), make(len(indices), 0, 3).real.astype(int).astype(
            make.dtype
        )

    yield call(*sparse([[0, 3, 0], [70, 32, 5]]), *sparse([[0, 0, 4], [65, 32, 33]]), (2, 3), True)
    yield call(*sparse([9, 1, 100]), *sparse([64, 1, 31]), (4,))
    yield call(*sparse([0]), *sparse([2]), (1,))


spec("edit_distance", distance_samples, distances)
