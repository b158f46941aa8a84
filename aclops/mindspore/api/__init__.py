"""What `import mindspore` gives: Tensors, eager gradients and Cells, over the primitives.

`modules.py` maps MindSpore's import paths to these files.
"""
