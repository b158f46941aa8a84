"""The sort and select engine.

Each element becomes a word: an integer key that orders as the element does, above its index. No
two words of a row are equal, so every method gives the one stable order, on any number of threads.
"""
