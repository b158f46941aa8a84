"""Dtypes, strided views, statuses and plans: the data that every other layer shares."""
