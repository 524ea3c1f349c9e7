"""Adds the `roundtrip` subject as a contributor would: one folder among the subjects, and one name in `SUBJECTS`."""

import runpy
from pathlib import Path

import difffuzz.subject
import difffuzz.subjects

HERE = Path(__file__).parent

difffuzz.subjects.__path__.append(str(HERE))
difffuzz.subject.SUBJECTS += ("roundtrip",)

runpy.run_path(str(HERE.parents[1] / "planted" / "sitecustomize.py"))  # Python itself runs only the first on its path.
