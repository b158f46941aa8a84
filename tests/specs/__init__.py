"""A `Spec` for every declaration. test_operators.py runs the generic tests over them."""
