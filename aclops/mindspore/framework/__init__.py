"""The machinery under the primitives, and the entries that extend or differentiate them."""
