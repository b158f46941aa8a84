"""The names that each module has. Generated from the classes by tools/generate.py."""

MODULES = {
    "primitive": """
        Primitive
    """,
}
