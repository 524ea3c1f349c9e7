"""A user's kernel, judged against their own reference."""
