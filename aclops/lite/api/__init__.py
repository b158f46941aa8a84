"""The OH_AI calls."""
