"""Sorting and selection: for `sort`, `topk`, `median`, `unique` and `searchsorted`.

Each element becomes a record: an integer key that orders as the element does, above its index. No
two records of a row are equal, so every method gives the one stable order, on any thread count.
"""
