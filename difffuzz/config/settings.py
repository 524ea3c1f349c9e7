"""`[tool.difffuzz]` in the nearest `pyproject.toml`."""

import functools
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from difffuzz.backends.loader import run_file
from difffuzz.backends.spec import ROLES, Limits, Spec, parse
from difffuzz.case.dtypes import FORMATS, named, ulp
from difffuzz.case.operator import Catalogue
from difffuzz.errors import InputError, choose
from difffuzz.findings.corpus import Corpus, open_corpus
from difffuzz.operators.catalogue import BUILT_IN, select
from difffuzz.operators.formula import DEFINED
from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, Masks
from difffuzz.oracle.discrepancy import Severity
from difffuzz.oracle.policies import DOCUMENTED
from difffuzz.oracle.policies.record import Policy
from difffuzz.triage.lab import Lab

SOURCE = "pyproject.toml"
Names = tuple[str, ...] | str
UNITS = {
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600),
}


class _TomlTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, rename="kebab"):
    """Its keys are written with hyphens, and an unknown one is an error."""


class _Rule(_TomlTable, frozen=True, kw_only=True):
    backend: str
    reason: Annotated[str, msgspec.Meta(pattern=r"\S")]
    operators: Names = ()
    dtypes: Names = ()


class UserPolicy(_Rule, frozen=True, kw_only=True):
    """A behaviour of a backend, such as flushing subnormals, that the user says is no finding."""

    behaviour: str


class ErrorBudget(_Rule, frozen=True, kw_only=True):
    """How far from the reference the user lets a backend's results lie."""

    ulps: Annotated[float, msgspec.Meta(gt=0, le=1e18)]


# A file's table under `compare` has the roles and the limits. One text may stand for a list.
_TYPES: dict[str, Any] = {
    name: Names if default == () else type(default) for name, default in Limits._field_defaults.items()
}
_TYPES["multiple_of"] = Names | int
_FIELDS = [*((role, str, "") for role in ROLES), *zip(_TYPES, _TYPES.values(), Limits())]
PairSettings = msgspec.defstruct("PairSettings", _FIELDS, bases=(_TomlTable,), module=__name__, kw_only=True)


class Settings(_TomlTable, frozen=True, kw_only=True):
    backends: Names = ()
    target: Names = ()
    baseline: Names = ()
    operators: Names = ()
    dtypes: Names = ()
    budget: str | float | None = None
    corpus: str | None = None
    strict: bool = False
    fail_on: Severity = "low"
    definitions: Names = ()
    policies: tuple[UserPolicy, ...] = ()
    error_budgets: tuple[ErrorBudget, ...] = ()
    compare: dict[str, PairSettings] = msgspec.field(default_factory=dict)  # type: ignore[valid-type]


@dataclass(frozen=True)
class Project:
    """Settings, with the folder that their paths start from."""

    settings: Settings = field(default_factory=Settings)
    folder: Path = Path()

    def __reduce__(self) -> tuple[Any, ...]:
        return Project, (self.settings, self.folder)  # Each process loads the definitions for itself.

    @functools.cached_property
    def catalogue(self) -> Catalogue:
        files = (_definitions((self.folder / name).absolute()) for name in listed(self.settings.definitions))
        return {**BUILT_IN, **{name: op for defined in files for name, op in defined.items()}}

    @functools.cached_property
    def policies(self) -> tuple[Policy, ...]:
        rules: tuple[UserPolicy | ErrorBudget, ...] = (*self.settings.policies, *self.settings.error_budgets)
        return (*DOCUMENTED, *(_policy(rule, number, self.catalogue) for number, rule in enumerate(rules, 1)))

    def lab(self) -> Lab:
        return Lab(self.catalogue, self.policies)

    def open_corpus(self, flag: Path | None, catalogue: Catalogue | None = None, only: str = "") -> Corpus:
        folder = self.folder / Path(self.settings.corpus).expanduser() if self.settings.corpus else Path("corpus")
        return open_corpus(flag or folder, catalogue or self.catalogue, only)

    def specs(self, flags: tuple[str, ...] = ()) -> tuple[Spec, ...]:
        """Return the backends that the flags name, or else the settings."""
        named_here = [*map(parse, flags)] or [parse(each, str(self.folder)) for each in listed(self.settings.backends)]
        return tuple(map(self.configured, named_here))

    def baselines(self, flags: tuple[str, ...] = ()) -> tuple[Spec, ...]:
        """Return the baselines that the flags name, or else the settings."""
        try:
            return tuple(map(parse, flags)) or tuple(parse(x, str(self.folder)) for x in listed(self.settings.baseline))
        except InputError as error:
            raise InputError(f"a baseline is a backend with its Python, as in numpy@/old/venv: {error}") from None

    def configured(self, spec: Spec) -> Spec:
        """Add to a spec what the settings say of its file under `compare`, if anything."""
        for file, table in self.settings.compare.items():
            if os.path.realpath(self.folder / os.path.expanduser(file.strip())) == os.path.realpath(spec.source):
                given = msgspec.structs.asdict(table)
                names = {role: given.pop(role) for role in ROLES} | dict(spec.names)
                return replace(spec.naming(str(self.folder), **names), limits=limits_from(given), subject="pair")
        return spec


def limits_from(given: Mapping[str, Any]) -> Limits:
    """Make limits from settings or keywords, where one text or number may stand for a list."""
    limits = dict(given)
    for name, value in given.items():
        if isinstance(Limits._field_defaults[choose(name, Limits._fields, "limit")], tuple):
            limits[name] = listed(tuple(map(str, value)) if isinstance(value, list | tuple) else str(value))
    return Limits(**limits)._replace(precision=str(given.get("precision", "")))


def listed(names: Names) -> tuple[str, ...]:
    """Split names at their commas."""
    text = names if isinstance(names, str) else ",".join(names)
    return tuple(part.strip() for part in text.split(",") if part.strip())


def seconds(text: str) -> float:
    """Read a budget such as 90, 90s, 10m or 1h30m."""
    pattern = r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*"
    parts = re.findall(pattern, text.lower()) if len(text) < 40 else []
    readable = parts and not re.sub(pattern, "", text.lower()) and all(unit in UNITS for _, unit in parts)
    if not readable or (len(parts) > 1 and not all(unit for _, unit in parts)):
        raise InputError(f"cannot read the budget {text[:40]!r}; write it like 90, 90s, 10m or 1h30m")
    total = sum(float(amount) * UNITS[unit] for amount, unit in parts)
    if not total:
        raise InputError(f"the budget {text!r} leaves no time")
    return total


def load() -> Project:
    """Read and check the settings that apply to the working directory."""
    here = Path.cwd()
    path = next((each / SOURCE for each in (here, *here.parents) if (each / SOURCE).is_file()), None)
    if path is None:
        return Project()
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {}).get("difffuzz", {})
        project = Project(msgspec.convert(table, Settings), Path() if path.parent == here else path.parent)
        _ = project.catalogue, project.policies  # What is wrong with them is said now.
    except (OSError, ValueError, AttributeError, msgspec.ValidationError) as error:
        raise InputError(f"in [tool.difffuzz] of {path}: {error}") from None
    return project


@functools.cache
def _definitions(path: Path) -> Catalogue:
    """Run a user's file, and return the operators that it defines."""
    before = set(DEFINED.values())
    try:
        run_file(str(path))
    except Exception as error:
        raise InputError(f"cannot load the definitions in {path.name}: {type(error).__name__}: {error}") from None
    return {name: op for name, op in DEFINED.items() if op not in before}


def _policy(rule: UserPolicy | ErrorBudget, number: int, catalogue: Catalogue) -> Policy:
    model: models.Model
    if isinstance(rule, ErrorBudget):
        name, model = "error-budget", functools.partial(_within, rule.ulps)
    else:
        model = models.BEHAVIOURS[name := choose(rule.behaviour, models.BEHAVIOURS, "behaviour")]
    dtypes = [named(each) for each in listed(rule.dtypes)]

    def predicts(c: Comparison) -> Masks:
        return model(c) if not dtypes or c.case.dtype in dtypes else models.nothing(c)

    ops = tuple(select(listed(rule.operators), catalogue)) if rule.operators else ()
    return Policy(f"{name}-{number}", rule.backend.strip(), rule.reason, SOURCE, predicts, ops)


def _within(ulps: float, c: Comparison) -> Masks:
    """Mark the elements that lie within so many ULP of the reference."""

    def near(dtype: str, got: Any, mid: Any) -> Any:
        return np.abs(got - mid) <= ulps * ulp(mid, dtype) if dtype in FORMATS else np.zeros(got.shape, bool)

    return [near(dtype, got, each.mid) for (dtype, _), got, each in zip(c.outcome.outputs, c.got, c.expected())]
