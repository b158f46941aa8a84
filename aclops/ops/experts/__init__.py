"""Mixtures of experts: gating, routing and grouped products."""
