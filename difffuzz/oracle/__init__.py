"""Who is wrong, by how much and why: comparison with the reference, causes, and documented policies."""
