"""The scheduler: which cases of the catalogue a run tries next.

`schedule.py` sorts the backends into groups. Each group (`group.py`) takes work items (`work_item.py`) from a queue
(`queue.py`), and runs a few of an item's coverage goals in each turn (`goal_source.py`), with random cases in between.
"""
