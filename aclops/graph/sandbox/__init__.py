"""Traces a function on a lazy copy of all that it reaches, so the user's objects never change.

What the copy reads becomes guards, and what it changes becomes side effects that each call replays.
"""
