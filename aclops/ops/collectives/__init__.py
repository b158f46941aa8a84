"""Operators that exchange data with the other ranks of a named group."""
