"""Documented, intended behaviours, in one file for each framework."""

from difffuzz.oracle.policies import array_api, gpu, jax, numpy, torch

DOCUMENTED = (*numpy.POLICIES, *torch.POLICIES, *jax.POLICIES, *gpu.POLICIES, *array_api.POLICIES)
