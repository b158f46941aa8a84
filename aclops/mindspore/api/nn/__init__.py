"""`mindspore.nn`: Cell, and thin layers over the primitives."""
