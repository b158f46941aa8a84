"""Token sequences: edit distance and n-gram bans."""
