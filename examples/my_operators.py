"""An operator that difffuzz lacks. Its textbook formula in numpy is all the reference needs."""

import numpy as np

import difffuzz


@difffuzz.operator()
def mish(x):
    return x * np.tanh(np.logaddexp(x, 0))
