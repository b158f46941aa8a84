"""References, in PyTorch, for the layers that it does not have."""

import itertools
import math

import numpy as np
import torch
import torch.nn.functional as F


def padded(x, before, after, value=0.0):
    return F.pad(
        x, [n for pair in zip(before[::-1], after[::-1], strict=True) for n in pair], value=value
    )


def convolution(x, w, stride, before, after, dilation=1, transposed=False, groups=1):
    settings = {"stride": stride, "dilation": dilation, "groups": groups}
    if not transposed:
        return getattr(F, f"conv{x.ndim - 2}d")(padded(x, before, after), w, **settings)
    whole = getattr(F, f"conv_transpose{x.ndim - 2}d")(x, w, **settings)
    return padded(whole, [-n for n in before], [-n for n in after])


def windows(x, kernel, stride, before, after, ceil_mode, padding, overhang):
    """The elements of each window, on a last axis."""
    rank, shape = len(kernel), []
    for n, k, s, near, far in zip(x.shape[-rank:], kernel, stride, before, after, strict=True):
        count = (math.ceil if ceil_mode else math.floor)((n + near + far - k) / s) + 1
        shape.append(count - (ceil_mode and (count - 1) * s >= n + near))
    x = padded(padded(x, before, after, padding), [0] * rank, stride, overhang)
    for k, s, count in zip(kernel, stride, shape, strict=True):
        x = x.unfold(-rank, k, s).narrow(-rank - 1, 0, count)
    return x.flatten(-rank)


def avg_pool(x, kernel, stride, before, after, ceil_mode=False, counts_padding=True, divisor=0):
    window = kernel, stride, before, after, ceil_mode
    counts = windows(torch.ones_like(x), *window, float(counts_padding), 0).sum(-1)
    return windows(x, *window, 0, 0).sum(-1) / (divisor or counts)


def max_pool(x, kernel, stride, before, after, ceil_mode=False, return_indices=False):
    if any(pad >= k for pad, k in zip([*before, *after], [*kernel] * 2, strict=True)):
        raise ValueError("a window holds nothing but padding")
    window, plane = (kernel, stride, before, after, ceil_mode), x.shape[-len(kernel) :]
    values, taps = windows(x, *window, -math.inf, -math.inf).max(-1)
    places = windows(torch.arange(plane.numel()).reshape(plane).expand(x.shape), *window, -1, -1)
    return values, places.gather(-1, taps[..., None])[..., 0].int() if return_indices else None


def resize(x, size, mode="bilinear", align_corners=False, half_pixel_centers=False):
    if (align_corners and half_pixel_centers) or (mode == "bilinear" and not x.is_floating_point()):
        raise ValueError("no such resizing")
    for axis, outputs in zip((2, 3), size, strict=True):
        n, places = x.shape[axis], np.arange(outputs) + 0.5 * half_pixel_centers
        places = places * (n - align_corners) / max(outputs - align_corners, 1)
        if mode == "nearest":
            x = x.index_select(axis, torch.tensor(places + 0.5 * align_corners).long())
            continue
        places = np.clip(places - 0.5 * half_pixel_centers, 0, n - 1)
        weights = np.maximum(1 - abs(places - np.arange(n)[:, None]), 0)
        x = (x.swapaxes(axis, 3) @ torch.tensor(weights, dtype=x.dtype)).swapaxes(axis, 3)
    return x


def layer_norm(x, normalized_shape, weight, bias, eps=1e-5):
    variance, mean = torch.var_mean(x, list(range(-len(normalized_shape), 0)), False, True)
    return (x - mean) / (variance + eps).sqrt() * weight + bias, mean, variance


def mirror_pad(x, pad, symmetric=False):
    for k, pair in enumerate(zip(pad[::2], pad[1::2], strict=True)):
        if max(pair) > x.shape[-1 - k] - (not symmetric):
            raise ValueError("more than one mirror image")
        places = np.pad(np.arange(x.shape[-1 - k]), pair, "symmetric" if symmetric else "reflect")
        x = torch.stack([x.select(-1 - k, place) for place in places], -1 - k)
    return x


def embedding_lookup(weight, indices, first_row=0):
    rows = [*weight, torch.zeros(weight.shape[1:], dtype=weight.dtype)]
    numbers = [index - first_row for index in indices.ravel().tolist()]
    found = [rows[n if 0 <= n < len(weight) else -1] for n in numbers]
    return torch.stack(found).reshape(indices.shape + weight.shape[1:])


def clipped(x, bound):
    return x.clamp(-bound, bound) if bound > 0 else x


def lstm(x, weight, bias, h, c, forget_bias=0.0, cell_clip=-1.0):
    found = []
    for rows in x:
        i, j, f, o = (torch.cat([rows, h], 1) @ weight + bias).chunk(4, 1)
        i, j, f, o = i.sigmoid(), j.tanh(), (f + forget_bias).sigmoid(), o.sigmoid()
        c = clipped(f * c + i * j, cell_clip)
        h = o * c.tanh()
        found.append((h, h, c, i, j, f, o, c.tanh()))
    return tuple(map(torch.stack, zip(*found, strict=True)))


def gru(x, w_input, w_hidden, b_input, b_hidden, h, order="rzh", reset_after=True, cell_clip=-1.0):
    def gates(rows, weight, bias):
        products = rows @ weight + (0 if bias is None else bias)
        return dict(zip(order, products.chunk(3, 1), strict=True))

    found = []
    for rows in x:
        left, right = gates(rows, w_input, b_input), gates(h, w_hidden, b_hidden)
        z, r = ((left[gate] + right[gate]).sigmoid() for gate in "zr")
        hidden = right["h"] if reset_after else gates(r * h, w_hidden, b_hidden)["h"]
        new = (left["h"] + (r * hidden if reset_after else hidden)).tanh()
        h = clipped((1 - z) * new + z * h, cell_clip)
        found.append((h, h, z, r, new, hidden))
    return tuple(map(torch.stack, zip(*found, strict=True)))


def with_gradient(losses_of, logits):
    leaf = logits.detach().requires_grad_()
    losses = losses_of(leaf)
    (slopes,) = torch.autograd.grad(losses[losses.isfinite()].sum(), leaf)
    return losses_of(logits), slopes


def ctc_loss(logits, indices, values, lengths, collapses=False, merges=True, ignores_longer=False):
    """Without merging, it adds up every choice of the frames that have the labels."""
    blank = logits.shape[2] - 1

    def loss(log_probs, sample):
        labels = [n for n in values[indices[:, 0] == sample].tolist() if n < blank]
        labels = [n for n, _ in itertools.groupby(labels)] if collapses else labels
        rows, repeats = log_probs[: lengths[sample], sample], sum(np.diff(labels) == 0)
        if len(labels) > len(rows) and not ignores_longer:
            raise ValueError("too many labels")
        if len(labels) + repeats * merges > len(rows):
            return torch.tensor(math.inf, dtype=rows.dtype)
        if merges:
            return F.ctc_loss(rows, torch.tensor(labels), [len(rows)], [len(labels)], blank, "sum")
        gains = rows - rows[:, blank:]
        choices = itertools.combinations(range(len(rows)), len(labels))
        paths = torch.stack([gains[list(frames), labels].sum() for frames in choices])
        return -paths.logsumexp(0) - rows[:, blank].sum()

    samples = range(len(lengths))
    return with_gradient(
        lambda x: torch.stack([loss(x.log_softmax(2), n) for n in samples]), logits
    )


def greedy_decode(logits, lengths, merges=True):
    places, labels, costs, longest = [], [], [], 0
    for sample, length in enumerate(lengths.tolist()):
        tops, best = logits[:length, sample].max(1)
        path = [n for n, _ in itertools.groupby(best.tolist())] if merges else best.tolist()
        path = [n for n in path if n != logits.shape[2] - 1]
        places += [(sample, k) for k in range(len(path))]
        labels, costs, longest = labels + path, [*costs, -tops.sum()], max(longest, len(path))
    places, *rest = (torch.tensor(n).long() for n in (places, labels, [len(lengths), longest]))
    return places.reshape(-1, 2), *rest, torch.stack(costs)[:, None]


def rnnt_loss(logits, targets, frames, counts, blank=0):
    def loss(scores, labels, steps, count):
        alpha = {(0, 0): 0 * scores[0, 0, 0]}
        for t, u in list(itertools.product(range(steps), range(count + 1)))[1:]:
            ways = [alpha[t - 1, u] + scores[t - 1, u, blank]] if t else []
            ways += [alpha[t, u - 1] + scores[t, u - 1, labels[u - 1]]] if u else []
            alpha[t, u] = torch.stack(ways).logsumexp(0)
        return -alpha[steps - 1, count] - scores[steps - 1, count, blank]

    others = [tensor.tolist() for tensor in (targets, frames, counts)]
    return with_gradient(lambda x: torch.stack([*map(loss, x.log_softmax(3), *others)]), logits)
