"""Reading and writing .ms files."""
