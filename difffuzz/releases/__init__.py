"""Replays an entry on the published releases of its library, to find where its bug came and went."""
