import torch
from support.spec import call, spec

EQUATIONS = {
    "bqhd,bkhd->bhqk": [(2, 5, 3, 7), (2, 9, 3, 7)],
    "iij,...j,k": [(4, 4, 3), (2, 1, 3), (5,)],
    "ij,ij->": [(5, 1), (1, 9)],
    "ij,jk": [(3, 0), (0, 2)],
    "ij,jk->ik": [(3, 2), (4, 2)],
}


def equations(make):
    for equation, shapes in EQUATIONS.items():
        yield call(equation, [make(shape, -2, 2) for shape in shapes])


def einsum(equation, operands):
    dtype = operands[0].dtype
    wide = torch.complex128 if dtype.is_complex else torch.float64
    result = torch.einsum(equation, [operand.to(wide) for operand in operands])
    return (result if dtype.is_complex or dtype.is_floating_point else result.long()).to(dtype)


spec("einsum", equations, einsum)
