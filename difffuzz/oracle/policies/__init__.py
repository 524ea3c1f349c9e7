"""Documented, intended behaviours, in one file for each framework, and for each family that has many."""

from difffuzz.oracle.policies import array_api, gpu, jax, numpy, order, torch

DOCUMENTED = tuple(policy for each in (numpy, torch, jax, gpu, array_api, order) for policy in each.POLICIES)
