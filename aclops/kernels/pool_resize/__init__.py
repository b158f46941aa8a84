"""The window engine: pooling and resizing, one axis after another."""
