"""A scope says which failures are an entry's bug: facts about them, conditions on those, and how they are chosen."""
