"""The operator declarations, one module for each family."""
