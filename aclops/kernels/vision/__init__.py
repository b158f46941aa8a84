"""Detection: non-maximum suppression and RoI align."""
