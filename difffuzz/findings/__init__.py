"""A finding's identity and status, and the corpus on disk."""
