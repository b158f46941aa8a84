"""What notebooks show. Classes load these modules from their `_repr_html_`, on first use."""
