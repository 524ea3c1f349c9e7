"""`[tool.difffuzz]` in the nearest `pyproject.toml`."""

import functools
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from difffuzz import operators
from difffuzz.backends.loader import run_file
from difffuzz.backends.spec import Spec, parse
from difffuzz.case.dtypes import FORMATS, named, ulp
from difffuzz.errors import InputError, choose
from difffuzz.oracle import models
from difffuzz.oracle.comparison import Comparison, Masks
from difffuzz.oracle.policies import POLICIES
from difffuzz.oracle.policies.record import Policy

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


class Project(msgspec.Struct, frozen=True):
    """Settings, with the folder that their paths start from."""

    settings: Settings = Settings()
    folder: Path = Path()

    def specs(self, flags: tuple[str, ...] = ()) -> tuple[Spec, ...]:
        """The backends that the flags name, or else the settings."""
        return tuple(map(parse, flags)) or tuple(
            parse(each, str(self.folder)) for each in listed(self.settings.backends)
        )

    def corpus(self, flag: Path | None) -> Path:
        return flag or (
            self.folder / Path(self.settings.corpus).expanduser() if self.settings.corpus else Path("corpus")
        )


def listed(names: Names) -> tuple[str, ...]:
    return tuple(
        part.strip()
        for name in ((names,) if isinstance(names, str) else names)
        for part in name.split(",")
        if part.strip()
    )


def load() -> Project:
    """Read the settings, and put their operators and policies into force."""
    here = Path.cwd()
    path = next((each / SOURCE for each in (here, *here.parents) if (each / SOURCE).is_file()), None)
    if path is None:
        return Project()
    try:
        table = tomllib.loads(path.read_text("utf-8-sig")).get("tool", {}).get("difffuzz", {})
        project = Project(msgspec.convert(table, Settings), Path() if path.parent == here else path.parent)
        install(project)
    except (OSError, ValueError, AttributeError, msgspec.ValidationError) as error:
        raise InputError(f"in [tool.difffuzz] of {path}: {error}") from None
    return project


@functools.cache
def install(project: Project) -> None:
    for name in listed(project.settings.definitions):
        try:
            run_file(str((project.folder / name).absolute()))
        except Exception as error:
            raise InputError(f"cannot load the definitions in {name}: {type(error).__name__}: {error}") from None
    rules: tuple[UserPolicy | ErrorBudget, ...] = (*project.settings.policies, *project.settings.error_budgets)
    POLICIES.extend(_policy(rule, number) for number, rule in enumerate(rules, 1))


def _policy(rule: UserPolicy | ErrorBudget, number: int) -> Policy:
    model: Callable[[Comparison], Masks]
    if isinstance(rule, ErrorBudget):
        name, model = "error-budget", functools.partial(_within, rule.ulps)
    else:
        name = choose(rule.behaviour, models.BEHAVIOURS, "behaviour")
        model = models.BEHAVIOURS[name]
    dtypes = [named(each) for each in listed(rule.dtypes)]

    def predicts(c: Comparison) -> Masks:
        return model(c) if not dtypes or c.case.dtype in dtypes else models.nothing(c)

    ops = tuple(operators.select(listed(rule.operators))) if rule.operators else ()
    return Policy(f"{name}-{number}", rule.backend.strip(), rule.reason, SOURCE, predicts, ops)


def _within(ulps: float, c: Comparison) -> Masks:
    def near(dtype: str, got: Any, mid: Any) -> Any:
        return np.abs(got - mid) <= ulps * ulp(mid, dtype) if dtype in FORMATS else np.zeros(got.shape, bool)

    return [near(dtype, got, each.mid) for (dtype, _), got, each in zip(c.outcome.outputs, c.got, c.expected())]
