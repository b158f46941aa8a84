"""The C libraries: what writes their headers and stubs, and what answers their calls."""
