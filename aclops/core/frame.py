"""The layout of a frame: the 64-bit words that bind one launch of a plan.

A plan holds no address of a tensor. It names a word of the frame, called a slot, and an offset.
"""

ZERO = 0  # always 0, so that an offset from it is an absolute address
SELF = 1  # the frame's own address: scalars and counts are read in place
WORKSPACE = 2
DONE = 3  # set by the run, so that an interrupted wait cannot run a launch twice
FAULT = 4  # the number of the first fault, then the two values that its message quotes
COUNTS = 7  # sizes that depend on the data
MAX_COUNTS = 3
OPERANDS = COUNTS + MAX_COUNTS  # two words each: an address, or a scalar's value


def slot_of(operand: int) -> int:
    """The first word of the operand with this number."""
    return OPERANDS + 2 * operand
