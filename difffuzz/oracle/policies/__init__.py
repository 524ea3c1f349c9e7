"""Documented, intended behaviours, in one file for each framework."""

from difffuzz.oracle.policies import jax, numpy, torch

DOCUMENTED = (*numpy.POLICIES, *torch.POLICIES, *jax.POLICIES)
