import torch
from support.spec import call, spec

# The image's shape, and the kernel's size, dilation, padding and stride.
WINDOWS = [
    ((2, 3, 9, 37), [3, 3], [1, 1], [1, 1], [1, 1]),
    ((3, 11, 70), [2, 5], [3, 2], [0, 7], [1, 2]),
    ((1, 2, 16, 67), [4, 4], [1, 1], [2, 0], [4, 5]),
    ((1, 2, 150, 99), [3, 2], [2, 1], [4, 0], [2, 1]),
    ((1, 1, 1, 1), [3, 3], [10**9, 1], [10**9, 1], [10**9, 1]),
    ((2, 3, 7, 6), [3, 2], [1, 2], [1, 2], [2, 1]),
    ((1, 1, 1, 5000), [3, 3], [10**9, 1], [10**9, 1], [10**9, 1]),
    ((0, 2, 4, 4), [2, 2], [1, 1], [0, 0], [1, 1]),
]


def unfold_samples(make):
    for shape, *settings in WINDOWS:
        yield call(make(shape, special=True), *settings)
    yield call(make((2, 5, 6)), 2)
    for shape, kernel in [((5, 6), 2), ((0, 5, 6), 2), ((2, 5, 6), 0), ((2, 5, 6), [6, 6])]:
        yield call(make(shape), kernel)
    yield call(make((2, 5, 6)), 2, padding=-1)


def fold_samples(make):
    for shape, *settings in WINDOWS:
        columns = torch.nn.functional.unfold(torch.empty(shape), *settings).shape
        yield call(make(tuple(columns), 0, 3), list(shape[-2:]), *settings)
    for shape in [(8, 20), (7, 20), (8, 21), (20,)]:
        yield call(make(shape, 0, 3), [5, 6], 2)


spec("unfold", unfold_samples, torch.nn.functional.unfold, slack=0)
spec("fold", fold_samples, torch.nn.functional.fold, slack=2)
