"""How a framework spells things. Spellings are Python source, which a run executes and a script prints."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, NamedTuple

from difffuzz.case.contexts import suits
from difffuzz.case.dtypes import ALL, FLOAT8, HELD, KNOWN
from difffuzz.case.model import Case, Shape


class Unsupported(Exception):
    """The adapter cannot express this case, which then counts as skipped for the reason given."""


class Arg(NamedTuple):
    """An operand as a spelling function sees it. It formats as its name. An earlier call's result has no shape."""

    name: str
    dtype: str | None = None
    shape: Shape | None = None
    scalar: bool = False

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Informed:
    """A spelling function that is given the operator's default parameters first."""

    spell: Callable[..., str]


class Kernel(Informed):
    """The spelling of a user's own function, which they have given as an operator."""


# A function's name; a template such as "torch.amax({0}, {axis})"; or a function from Args and parameters to source.
Spelling = str | Informed | Callable[..., str]


class Context(NamedTuple):
    """How one of `case/contexts.py` is spelt: what goes round a `{function}` before `wrap` does, and after."""

    inside: str = "{function}"
    outside: str = "{function}"


@dataclass(frozen=True, kw_only=True)
class Adapter:
    """How to call one framework. Source text here may use any name that the adapter's file imports or defines."""

    name: str
    version: str
    load: str  # From the numpy array `{data}`, whose dtype the framework calls `{dtype}`, to its own array.
    unload: str = "np.asarray({array})"
    namespace: str = ""  # Where operators that are not in `calls` go by their array API names.
    calls: Mapping[str, Spelling | None] = field(default_factory=dict)  # None where the framework lacks one.
    composed: Collection[str] = ()  # Operators that are spelt as several of the framework's.
    dtype: str | Callable[[str], str] = "{dtype!r}"  # From our name for one to the framework's.
    dtypes: Collection[str] = ALL
    bfloat16: tuple[str, str] | None = None  # `load` and `unload` for it. `{data}` holds its values as float32.
    float8: tuple[str, str] | None = None  # The same for both of those.
    view: str | None = None  # From `{base}`, `{shape}`, `{strides}` and `{offset}`. Without it, arrays are copied in.
    negative_strides: bool = False
    threads: str = ""  # A context manager in which the library uses `{count}` threads.
    operators: bool = True  # Whether `x + y` works.
    in_place: Callable[[str, str], str] | None = None  # From a call and its first operand's name, the in-place call.
    promote: str | None = None  # The framework's own rule for the common dtype of `{0}` and `{1}`.
    wrap: str | None = None  # Applied to the whole program `{function}`, as in "jax.jit({function})".
    # The compiler's earlier stages in their order, each with a `wrap` that stops after it. The last is `wrap` itself.
    stages: Mapping[str, str] = field(default_factory=dict)
    contexts: Mapping[str, Context] = field(default_factory=dict)
    # Makes several calls that each compile something, sooner than one by one, and returns their results.
    together: Callable[[Sequence[Callable[[], Any]]], list[Any]] | None = None
    warm_up: Callable[[], None] | None = None  # What each fresh worker would repeat. A process may fork after it.
    compile_errors: tuple[type[Exception], ...] = ()  # What `wrap` raises before any of the program has run.
    address: str = ""  # Of the memory that `{array}` lies in. What is compiled must alias as an eager call does.
    compiler: Any = None  # The backend that `wrap` gives to torch.compile.
    compiler_source: str = ""  # How a script writes that.
    host: Adapter | None = None  # The same library on the CPU, if `move` takes a list of arrays there or to `device`.
    move: Callable[[list[Any], str], list[Any]] | None = None
    terse: bool = False  # Its templates leave out an operand or a parameter only where that changes nothing.
    placing: str = ""  # The keyword argument that has an array made on the device.
    extends: str = ""  # The built-in or array API backend that this one is made from.
    own_calls: Collection[str] = ()  # The operators that it spells otherwise than that one does.
    device: str = "cpu"  # As torch writes it.
    derivatives: tuple[str, ...] = ()  # For each order, a function of (function, args, positions, cotangent).
    transforms: str = ""  # The module that has `vjp`, `jvp` and `vmap`, called as JAX's are.
    tangent: str = ""  # Where those cannot go round a compiled function, one of (function, args, positions, tangents).
    lazy_imports: tuple[str, ...] = ()  # Modules that the first of those would import, which is too slow to repeat.
    compile_seconds: float = 0.0  # Roughly what a new shape costs. Such a backend gets fewer shapes, and more patience.
    start: Callable[[], str] | None = None  # Names the device, or raises if there is none.
    specializes: bool = False  # `wrap` compiles for the shapes and numbers that it has seen, as torch.compile does.
    partial: bool = False  # It takes only some calls by design, so that no exception is a finding.
    chains: bool = True  # Whether each call of a chain gives the dtype of its operands.
    forks: bool = False  # A process may fork once the framework is imported, even if that has started threads.
    imports: str = ""  # Source to run first, for what the file cannot import by name.
    scopes: tuple[dict[str, Any], ...] = ()  # The globals of other files whose names the spellings use.

    def takes(self, dtype: str) -> bool:
        return dtype in self.dtypes and (dtype not in HELD or bool(self.float8 if dtype in FLOAT8 else self.bfloat16))

    def contexts_for(self, case: Case) -> dict[str, Context]:
        """Return those of a case's contexts that it has, and that still suit the case."""
        having = (each for each in case.contexts if self.wrap and each in self.contexts)
        return {each: self.contexts[each] for each in having if suits(each, case)}

    def spell_dtype(self, dtype: str) -> str:
        return self.dtype(dtype) if callable(self.dtype) else self.dtype.format(dtype=dtype)


def spellings(*modules: ModuleType) -> dict[str, Any]:
    """Gather the fields of an adapter whose `CALLS`, and `COMPOSED` if it has any, are in a file for each family."""
    return {
        "calls": {op: spelling for module in modules for op, spelling in module.CALLS.items()},
        "composed": {op for module in modules for op in getattr(module, "COMPOSED", ())},
        "scopes": tuple(map(vars, modules)),
        "terse": True,
    }


class Traits(NamedTuple):
    """What the engine needs to know of a backend. `Adapter` explains most fields."""

    name: str
    version: str
    device: str
    dtypes: tuple[str, ...]
    ops: tuple[str, ...] | None  # All that it might spell; None if any may exist in its namespace.
    lacks: tuple[str, ...]
    composed: tuple[str, ...]
    views: bool
    negative_strides: bool
    derivatives: int  # The highest order.
    wraps: bool  # It compiles whole programs.
    compile_seconds: float
    specializes: bool
    partial: bool
    chains: bool
    forks: bool
    subject: str = "catalogue"  # Whose cases it runs.
    details: Any = None  # What only that subject needs to know.
    transforms: bool = False
    imports_lazily: bool = False
    stages: tuple[str, ...] = ()
    contexts: tuple[str, ...] = ()
    builds_together: bool = False
    kernels: tuple[str, ...] = ()  # The operators that a user's own functions compute.
    threads: bool = False
    extends: str = ""
    libraries: tuple[str, ...] = ()  # The real paths of the packages that its adapter has imported.
    named_libraries: tuple[str, ...] = ()  # Those of every import statement in its file, whether that has run or not.
    building: float = 0.0  # The seconds that a user's kernel took to compile, which the budget does not pay for.

    @property
    def on_a_device(self) -> bool:
        return self.device != "cpu"

    def spells(self, op: str) -> bool:
        if op == "chain":
            return self.chains
        return op not in self.lacks and (self.ops is None or op in self.ops)


def traits_of(adapter: Adapter) -> Traits:
    """Start an adapter's device, and describe the adapter."""
    copied = ("name", "negative_strides", "compile_seconds", "specializes", "partial", "chains", "forks", "extends")
    return Traits(
        **{name: getattr(adapter, name) for name in copied},
        version=str(adapter.version),
        device=adapter.start() if adapter.start else "cpu",
        dtypes=tuple(filter(adapter.takes, KNOWN)),
        ops=None if adapter.namespace else tuple(adapter.calls),
        lacks=tuple(op for op, spelling in adapter.calls.items() if spelling is None),
        composed=tuple(adapter.composed),
        views=adapter.view is not None,
        derivatives=len(adapter.derivatives),
        wraps=adapter.wrap is not None,
        transforms=bool(adapter.transforms),
        imports_lazily=bool(adapter.lazy_imports),
        stages=tuple(adapter.stages),
        builds_together=bool(adapter.together),
        contexts=tuple(adapter.contexts) if adapter.wrap else (),
        kernels=tuple(op for op, how in adapter.calls.items() if isinstance(how, Kernel) or op in adapter.own_calls),
        threads=bool(adapter.threads),
    )
