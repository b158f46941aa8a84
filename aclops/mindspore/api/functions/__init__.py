"""The functional forms in `mindspore.ops`."""
