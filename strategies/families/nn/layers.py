"""Draw functions for normalisation, softmax, attention and activations."""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from difffuzz.case.dtypes import HALVES, Array
from difffuzz.case.model import Shape
from difffuzz.case.operator import Operator
from difffuzz.case.picks import Pick
from difffuzz.strategies import shapes
from difffuzz.strategies.families.common import settings
from difffuzz.strategies.template import MODEL, Slot, Step, at_model_size, one_in

SETTINGS: dict[str, tuple[Any, ...]] = {
    "approximate": ("none", "tanh"),
    "beta": (1, 1, 1, 2, 0.5, 10, 0.3),
    "alpha": (1, 1, 2, 0.5, 1.67, 0, -1),
    "negative_slope": (0.01, 0.01, 0.2, 0.5, 0, 1, 3, -0.5),
    "min_val": (-1, -1, -1, 0, -2.5, -0.1),
    "max_val": (1, 1, 1, 6, 0.5, 0.3),
    "eps": (1e-5, 1e-5, 1e-5, 1e-6, 1e-3, 0.1, 1.0),
    "momentum": (0.1, 0.1, 0.1, 0.5, 0.9, 1.0, 0.0),
    "scale": (*(None,) * 8, 1.0, 1.0, 0.5, 0.125, 0.3, 2.0, -0.5, 0.0),
}
BATCHES = (2, 2, 2, 3, 3, 4, 1, 1, 5, 8)
CHANNELS = (2, 1, 3, 3, 4, 5, 8, 9, 16, 17, 33, 64)
EXTENTS = (2, 2, 2, 3, 3, 1, 4, 5, 7, 8)
POSITIONS = (2, 2, 3, 3, 1, 4, 5, 7, 8, 9, 16, 17, 33)
FEATURES = (2, 1, 3, 4, 4, 8, 8, 16, 17, 32, 64)
USUAL_ELEMENTS = 2000


def activation(pick: Pick, op: Operator, dtype: str) -> Step:
    return Step(op, (Slot(shapes.shape(pick), dtype),), settings(pick, op, SETTINGS))


def softmax(pick: Pick, op: Operator, dtype: str) -> Step:
    shape = shapes.shape(pick, shapes.RANKS)
    if "keepdims" in op.params:
        return Step(op, (Slot(shape, dtype),), {"axis": shapes.axes(pick, len(shape)), "keepdims": one_in(pick, 3)})
    longest = shape.index(max(shape))  # Sums go wrong over long axes, and one element alone says little.
    axis = shapes.axis(pick, len(shape)) if one_in(pick, 2) else pick((longest, longest - len(shape)))
    return Step(op, (Slot(shape, dtype),), {"axis": axis})


def _parameter_dtype(pick: Pick, dtype: str) -> str:
    """Draw the dtype of weights and statistics. Mixed precision keeps those of a half input in float32."""
    return "float32" if dtype in HALVES and one_in(pick, 4) else dtype


def _weight_and_bias(pick: Pick, shape: Shape, dtype: str) -> tuple[Slot | None, ...]:
    given = pick(((False, False), *((True, True),) * 5, (True, False), (False, True)))
    return tuple(Slot(shape, dtype) if each else None for each in given)


def layer_norm(pick: Pick, op: Operator, dtype: str, biased: bool = True) -> Step:
    shape = shapes.shape(pick, shapes.RANKS)
    rank = 1 if not one_in(pick, 3) else pick(range(1, len(shape) + 1))
    while rank < len(shape) and math.prod(shape[-rank:]) == 1:  # Normalising a single element tests little.
        rank += 1
    if not biased:
        parameters = _weight_and_bias(pick, shape[-rank:], dtype)[:1]
    else:
        parameters = _weight_and_bias(pick, shape[-rank:], _parameter_dtype(pick, dtype))
    # A shape that the operands imply is left out, so that their axes can shrink.
    stated = None if rank == 1 or any(parameters) else shape[-rank:]
    return Step(op, (Slot(shape, dtype), *parameters), {"normalized_shape": stated, **settings(pick, op, SETTINGS)})


def _batch_of(pick: Pick, per_group: int, groups: int = 1) -> Shape:
    """Draw a batch, groups of channels and up to three spatial axes. Now and then one axis is long, or empty."""
    channels = per_group * groups
    if at_model_size(pick):
        return 2, channels, -(-math.prod(MODEL) // (2 * channels))
    lengths = [pick(BATCHES)]
    for _ in range(pick((0, 1, 1, 2, 2, 2, 3, 3, 3))):
        lengths.append(pick([n for n in EXTENTS if n == 1 or n * math.prod(lengths) * channels <= USUAL_ELEMENTS]))
    if one_in(pick, 4):
        axis = pick(range(len(lengths)))
        budget = (shapes.MOST_ELEMENTS if one_in(pick, 4) else 4 * USUAL_ELEMENTS) * lengths[axis]
        lengths[axis] = pick([n for n in shapes.LENGTHS if n * math.prod(lengths) * channels <= budget])
    spatial, batch, (per_group,) = shapes.fitted(
        pick, tuple(lengths[1:]), (lengths[0],), (per_group,),
        size=lambda *each: groups * shapes.volume(*each), may_be_empty=range(len(lengths)),
    )  # fmt: skip
    return *batch, per_group * groups, *spatial


def group_norm(pick: Pick, op: Operator, dtype: str) -> Step:
    groups = pick((1, 2, 2, 3, 4, 8))
    shape = _batch_of(pick, pick((2, 2, 1, 3, 4, 8, 17)), groups)
    parameters = _weight_and_bias(pick, shape[1:2], _parameter_dtype(pick, dtype))
    return Step(op, (Slot(shape, dtype), *parameters), {"num_groups": groups, **settings(pick, op, SETTINGS)})


def batch_norm(pick: Pick, op: Operator, dtype: str) -> Step:
    shape, training, spatial = _batch_of(pick, pick(CHANNELS)), not one_in(pick, 3), not one_in(pick, 5)
    if training and (not all(shape) or shape[0] * math.prod(shape[2:] if spatial else ()) < 2):
        shape = (max(shape[0], 2), *(side or 1 for side in shape[1:]))
    statistic = Slot(shape[1:2] if spatial else shape[1:], _parameter_dtype(pick, dtype))
    running = (None, None) if training and one_in(pick, 5) else (statistic, replace(statistic, domain=np.abs))
    params = {
        "training": training,
        "spatial": spatial,
        "inverse_variance": not training and one_in(pick, 5),
        "activation": pick(("relu", "relu", "leaky_relu", "sigmoid")) if one_in(pick, 5) else None,
    }
    operands = (Slot(shape, dtype), *running, *_weight_and_bias(pick, statistic.shape, statistic.dtype))
    return Step(op, operands, {**params, **settings(pick, op, SETTINGS)})


def _below_two(values: Array) -> Array:
    """Scale values to below 2, like activations. Large scores put all weight on one key, which checks little."""
    largest = np.max(np.abs(values), initial=1, where=np.isfinite(values))
    return np.ldexp(values, 1 - np.frexp(largest)[1])


def _first_key_visible(mask: Array) -> Array:
    """Unmask the first key, as a query that sees no key has no answer."""
    return mask | (np.arange(mask.shape[-1]) == 0)


def _additive_mask(pick: Pick, shape: Shape, dtype: str) -> Slot:
    """Draw a bias for attention scores: small numbers, or 0 and a large negative number that hides a key."""
    hidden = pick((None, None, -np.inf, -1e4))

    def domain(values: Array) -> Array:
        return _below_two(values) if hidden is None else np.where(_first_key_visible(values > 0), 0, hidden)

    return Slot(shape, dtype, domain=None if one_in(pick, 5) else domain)


def attention(pick: Pick, op: Operator, dtype: str) -> Step:
    lengths, features = [pick(POSITIONS), pick(POSITIONS)], pick(FEATURES)
    heads = tuple(pick((1, 2, 2, 3)) for _ in range(pick((2, 2, 2, 2, 2, 2, 1, 0))))
    if one_in(pick, 8):  # Past a streaming kernel's block of queries or of keys.
        lengths[pick((1, 1, 0))] = pick((*shapes.VECTOR, *shapes.BLOCK * 2, 2049, 0))
        heads, features = (1,) * len(heads), min(features, 8)
    if at_model_size(pick):
        heads, queries, keys, features = (1, 1), MODEL[0], 1024, 64
    else:
        heads, (queries,), (keys,), (features,) = shapes.fitted(
            pick, heads, (lengths[0],), (lengths[1],), (features,),
            size=lambda heads, queries, keys, features: shapes.volume(heads, max(queries, keys), features),
            work=lambda heads, queries, keys, features: shapes.volume(heads, queries, keys) * (2 * features[0] + 16),
            growing=3, may_be_empty=(len(heads), len(heads) + 1),
        )  # fmt: skip
    query_heads = (*heads[:-1], 2 * heads[-1]) if heads and one_in(pick, 6) else heads
    domain = None if one_in(pick, 12 if dtype in HALVES else 3) else _below_two
    query = Slot((*query_heads, queries, features), dtype, domain=domain)
    key = Slot((*heads, keys, features), dtype, domain=domain)
    value = Slot((*heads, keys, pick(FEATURES) if one_in(pick, 8) else features), dtype)
    masking = pick(("", "", "causal", "causal", "mask", "mask", "bias", "bias", "mask bias"))
    batch = shapes.broadcastable(pick, query_heads)
    covered = (*batch, 1 if one_in(pick, 4) else queries, keys)
    mask = Slot(covered, "bool", domain=None if one_in(pick, 5) else _first_key_visible) if "mask" in masking else None
    bias = _additive_mask(pick, covered, dtype) if "bias" in masking else None
    return Step(op, (query, key, value, mask, bias), {"is_causal": masking == "causal", **settings(pick, op, SETTINGS)})


rms_norm = functools.partial(layer_norm, biased=False)
