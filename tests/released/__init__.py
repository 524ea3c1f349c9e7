"""What a release promised: `surface.json` and `ids.txt` were taken from it. Lines may be added, and never changed."""
