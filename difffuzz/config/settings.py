"""`[tool.difffuzz]` in the nearest `pyproject.toml`."""

import functools
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from difffuzz.backends.loader import run_file
from difffuzz.backends.spec import Spec, parse
from difffuzz.case.dtypes import FORMATS, named, ulp
from difffuzz.case.operator import Catalogue
from difffuzz.errors import InputError, choose
from difffuzz.findings.corpus import Corpus, open_corpus
from difffuzz.operators.catalogue import BUILT_IN, select
from difffuzz.operators.formula import DEFINED
from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, Masks
from difffuzz.oracle.policies import DOCUMENTED
from difffuzz.oracle.policies.record import Policy
from difffuzz.triage.causes import CAUSES, Model
from difffuzz.triage.examine import Lab

SOURCE = "pyproject.toml"
Names = tuple[str, ...] | str


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, rename="kebab"):
    pass


class _Rule(_Table, frozen=True, kw_only=True):
    backend: str
    reason: Annotated[str, msgspec.Meta(pattern=r"\S")]
    operators: Names = ()
    dtypes: Names = ()


class UserPolicy(_Rule, frozen=True, kw_only=True):
    behaviour: str


class ErrorBudget(_Rule, frozen=True, kw_only=True):
    ulps: Annotated[float, msgspec.Meta(gt=0, le=1e18)]


class Settings(_Table, frozen=True, kw_only=True):
    backends: Names = ()
    target: Names = ()
    operators: Names = ()
    dtypes: Names = ()
    budget: str | float | None = None
    corpus: str | None = None
    strict: bool = False
    definitions: Names = ()
    policies: tuple[UserPolicy, ...] = ()
    error_budgets: tuple[ErrorBudget, ...] = ()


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

    def open_corpus(self, flag: Path | None, catalogue: Catalogue | None = None) -> Corpus:
        folder = self.folder / Path(self.settings.corpus).expanduser() if self.settings.corpus else Path("corpus")
        return open_corpus(flag or folder, catalogue or self.catalogue)

    def specs(self, flags: tuple[str, ...] = ()) -> tuple[Spec, ...]:
        """The backends that the flags name, or else the settings."""
        return tuple(map(parse, flags)) or tuple(
            parse(each, str(self.folder)) for each in listed(self.settings.backends)
        )


def listed(names: Names) -> tuple[str, ...]:
    return tuple(
        part.strip()
        for name in ((names,) if isinstance(names, str) else names)
        for part in name.split(",")
        if part.strip()
    )


def load() -> Project:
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
    before = set(DEFINED.values())
    try:
        run_file(str(path))
    except Exception as error:
        raise InputError(f"cannot load the definitions in {path.name}: {type(error).__name__}: {error}") from None
    return {name: op for name, op in DEFINED.items() if op not in before}


def _policy(rule: UserPolicy | ErrorBudget, number: int, catalogue: Catalogue) -> Policy:
    model: Model
    if isinstance(rule, ErrorBudget):
        name, model = "error-budget", functools.partial(_within, rule.ulps)
    else:
        behaviours = {each.name: each.model for each in CAUSES.values() if each.model}
        model = behaviours[name := choose(rule.behaviour, behaviours, "behaviour")]
    dtypes = [named(each) for each in listed(rule.dtypes)]

    def predicts(c: Comparison) -> Masks:
        return model(c) if not dtypes or c.case.dtype in dtypes else models.nothing(c)

    ops = tuple(select(listed(rule.operators), catalogue)) if rule.operators else ()
    return Policy(f"{name}-{number}", rule.backend.strip(), rule.reason, SOURCE, predicts, ops)


def _within(ulps: float, c: Comparison) -> Masks:
    def near(dtype: str, got: Any, mid: Any) -> Any:
        return np.abs(got - mid) <= ulps * ulp(mid, dtype) if dtype in FORMATS else np.zeros(got.shape, bool)

    return [near(dtype, got, each.mid) for (dtype, _), got, each in zip(c.outcome.outputs, c.got, c.expected())]
