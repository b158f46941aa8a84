"""The greatest error over a fixed sample of arguments."""

from .math_errors import max_ulps


class Accuracy:
    params = (["cos", "cosh", "sin", "exp", "log", "tanh"], ["float16", "float32", "float64"])
    param_names = ("function", "dtype")
    unit = "ULP"

    def track_error(self, function: str, dtype: str) -> float:
        return max_ulps(function, dtype)
