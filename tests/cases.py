"""Seeded small cases of any operator of the catalogue."""

import random

import numpy as np

from difffuzz.operators.evaluate import result_of
from difffuzz.strategies.calls import choose_form_and_layouts, plain_call
from difffuzz.strategies.expand import Expander


def small_cases(op, dtypes, reach, count):
    pick, expander = random.Random(op.name).choice, Expander(1, reach.views)
    while count:
        template = choose_form_and_layouts(pick, plain_call(pick, op, pick(dtypes)), reach)
        if all(0 < np.prod(slot.shape) <= 200 for slot in template.slots):
            case = expander.expand(template, 1)
            if not op.creates or np.prod(result_of(case)[0]) <= 200:
                count -= 1
                yield case
