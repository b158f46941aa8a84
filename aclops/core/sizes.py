"""The types that a length may have while a plan is made."""

import numpy as np

INTEGERS = frozenset([int, bool, np.int64])
