"""The names that each module declares. Generated from the declarations by tools/generate.py."""

MODULES = {
    "unary": """
        cos aclnnCos aclnnInplaceCos cosh aclnnCosh aclnnInplaceCosh
    """,
}
