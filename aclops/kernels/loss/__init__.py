"""The loops of the losses that no general engine serves."""
