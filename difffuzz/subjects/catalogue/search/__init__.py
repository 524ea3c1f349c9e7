"""The scheduler: which cases of the catalogue a run tries next.

`schedule.py` sorts the backends into groups. A group (`group.py`) gives turns to work items (`work_item.py`), each of
which runs one coverage goal (`goal_source.py`). Programs, and calls that Hypothesis draws, come between the turns.
"""
