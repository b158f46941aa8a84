import torch
from support.precise import precisely
from support.spec import one_tensor, spec


def scaled_bessel(function):
    return lambda x: precisely(function)(x if x.is_floating_point() else x.float())


spec("i0e", one_tensor(), scaled_bessel(torch.special.i0e))
spec("i1e", one_tensor(), scaled_bessel(torch.special.i1e))
spec("real", one_tensor(), slack=0)
spec("imag", one_tensor(), lambda x: x.imag if x.is_complex() else torch.zeros_like(x), slack=0)
spec("conj", one_tensor(), slack=0)
