"""Element-wise functions of two or three operands."""
