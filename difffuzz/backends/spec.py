"""The name of a backend as users type it: `NAME[:OPTION...][@PYTHON]`."""

from __future__ import annotations

import difflib
import os
import re
import shutil
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from difffuzz.errors import InputError, choose

FRAMEWORKS = ("numpy", "torch", "jax")
BUILT_IN = (
    *FRAMEWORKS, "torch:scalar", "torch:autocast", "torch:onednn", "torch:compile", "torch:aot_eager",
    "torch:dynamo", "jax:jit",
    "torch:cuda", "torch:cuda:autocast", "torch:cuda:compile", "jax:gpu", "jax:gpu:jit",
)  # fmt: skip
DEFAULT = (*FRAMEWORKS, "torch:cuda", "jax:gpu")
STAGES = {"dynamo": "eager", "aot_eager": "aot_eager"}  # Each with the backend of torch.compile that stops after it.
MODES = ("scalar", "autocast", "onednn", "compile", *STAGES, "jit")  # Any other option of a framework is a device.
MODES_ON_A_DEVICE = {"torch": ("autocast", "compile", *STAGES), "jax": ("jit",)}
GPUS = ("cuda", "gpu")
# Users may name others. In an entry, `torch:NAME` with another name is taken for a user's own backend.
WELL_KNOWN_DEVICES = (*GPUS, "hpu", "maia", "mps", "mtia", "tpu", "xla", "xpu")
ROLES = ("problem", "reference", "kernel", "example", "on", "device")
TARGETS = ("torch:compile", "torch:autocast", "onnxruntime")  # What `on` may be, besides a device or an adapter.
ENTRY_POINTS = "difffuzz.adapters"


class Limits(NamedTuple):
    """How users narrow the inputs of `compare`. Flags, settings and Python keywords all have these names."""

    size: tuple[str, ...] = ()  # Such as "x.1=64..4096". Without a name, these three hold for all.
    multiple_of: tuple[str, ...] = ()
    range: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    dtype: tuple[str, ...] = ()
    gradient: tuple[str, ...] = ()
    overwrite: tuple[str, ...] = ()
    precision: str = ""
    packed: bool = False
    specials: bool = False
    deterministic: bool = False
    tied: bool = False


@dataclass(frozen=True)
class Spec:
    """All that is needed to start a backend."""

    source: str  # A framework, `array-api:MODULE`, an entry point as `module:NAME=MODULE`, or a file.
    options: tuple[str, ...] = ()
    python: str | None = None
    subject: str = ""  # Whose worker it must be. Otherwise that follows from the source, or from what a file defines.
    names: tuple[tuple[str, str], ...] = ()  # For a pair, what plays each of the `ROLES`, unless that is the usual.
    limits: Limits = field(default_factory=Limits)

    def __str__(self) -> str:
        source = re.sub(r"^module:([^=]*)=.*", r"\1", self.source)
        typed = ":".join((source, *self.options, *map("=".join, self.names)))
        return f"{typed}@{self.python}" if self.python else typed

    @property
    def built_in(self) -> bool:
        return self.source in FRAMEWORKS

    @property
    def documented(self) -> bool:
        """Whether a framework's documentation, or the standard, speaks of it. None speaks of a user's kernel."""
        return self.built_in or self.source.startswith("array-api:")

    @property
    def device(self) -> str:
        """The device that a framework's options name, such as "cuda:1". Empty for the CPU."""
        return next((each for each in self.options if each not in MODES), "") if self.built_in else ""

    @property
    def portable_options(self) -> tuple[str, ...]:
        """Its options without the device's number, which means nothing on another machine."""
        return tuple(each.partition(":")[0] for each in self.options)

    @property
    def name(self) -> str:
        """What entries call it, unless it is an adapter, which names itself."""
        return ":".join((self.source, *self.portable_options))

    @property
    def environment(self) -> dict[str, str]:
        """What must be set before the framework is imported, in a reproducer script too."""
        return {"ATEN_CPU_CAPABILITY": "default"} if self.source == "torch" and "scalar" in self.options else {}

    def naming(self, folder: str = ".", **names: str | None) -> Spec:
        """Say what plays these roles in a pair. The path of a `problem` is relative to `folder`."""
        given = {role: name.strip() for role, name in names.items() if name}
        if "problem" in given:
            given["problem"] = existing(given["problem"], folder, "problem")
        if on := given.get("on"):
            given["on"] = existing(on, folder, "adapter") if on.lower().endswith(".py") else _target(on)
        if device := given.get("device"):
            given["device"] = _device(device)
        roles = {**dict(self.names), **given}
        if "on" in roles and roles.keys() & {"kernel", "problem"}:
            raise InputError("with --on the kernel is the reference itself, so give one file and name no kernel")
        return replace(self, names=tuple(sorted(roles.items())), subject="pair" if given else self.subject)

    def relative(self) -> Spec:
        """Write its files relative to the working directory, where they lie under that."""
        here = os.path.join(os.getcwd(), "")
        names = tuple((role, name.removeprefix(here)) for role, name in self.names)
        return replace(self, source=self.source.removeprefix(here), names=names)

    def plainer(self) -> list[Spec]:
        """Return the same framework with fewer options, the plainest first."""
        return [replace(self, options=self.options[:count]) for count in range(len(self.options))]


def parse(typed: str, folder: str = ".") -> Spec:
    """Read a backend's name as a user typed it. Paths are relative to `folder`."""
    name, at, python = (part.strip() for part in typed.partition("@"))
    interpreter = _interpreter(python, folder) if at else None
    if file := re.fullmatch(r"(.*?\.py)((?::\w+)*)((?::\w+=.+)?)", name, re.IGNORECASE):
        _, *words = re.split(r":(\w+)=", file[3])
        names = {choose(role, ROLES, "role"): value for role, value in zip(words[::2], words[1::2])}
        options = file[2].lower().split(":")[1:]
        return Spec(existing(file[1], folder, "adapter"), tuple(options), interpreter).naming(folder, **names)
    source, *options = (part.strip() for part in name.split(":"))
    if source.lower().replace("_", "-") == "array-api":
        if len(options) != 1 or not all(part.isidentifier() for part in options[0].split(".")):
            raise InputError(f"{typed!r} needs the name of a module, as in array-api:array_api_strict")
        return Spec(f"array-api:{options[0]}", (), interpreter)
    plugins = {} if source.lower() in FRAMEWORKS else installed_adapters()
    if source.lower() in plugins:
        return Spec(f"module:{source.lower()}={plugins[source.lower()]}", tuple(map(str.lower, options)), interpreter)
    typed = ":".join((source, *options)).lower()
    if on_a_device := _on_a_device(typed):
        return replace(on_a_device, python=interpreter)
    source, *options = choose(re.sub(r":cpu\b", "", typed), (*BUILT_IN, *plugins), "backend").split(":")
    return Spec(source, tuple(options), interpreter)


def _on_a_device(name: str) -> Spec | None:
    """Read `FRAMEWORK:DEVICE[:NUMBER][:MODE]`. Only the framework knows its devices, so any word may be one."""
    found = re.fullmatch(r"(torch|jax):([a-z]\w*)(:\d+)?(?::(\w+))?", name)
    if not found or found[2] == "cpu" or found[4] not in (None, *MODES_ON_A_DEVICE[found[1]]):
        return None
    framework, device, number, mode = found.groups("")
    if device not in WELL_KNOWN_DEVICES and difflib.get_close_matches(
        device, (*MODES, *GPUS, "eager", "inductor"), cutoff=0.75
    ):
        return None  # It is a mode, or a slip of the finger.
    if device in GPUS:  # Each framework's usual word, under which its known bugs are filed.
        device = "cuda" if framework == "torch" else "gpu"
    return Spec(framework, tuple(filter(None, (device + number, mode))))


def _device(typed: str) -> str:
    name = typed.lower().removeprefix("torch:")
    found = _on_a_device(f"torch:{name}")
    return found.device if found and len(found.options) == 1 else choose(name, ("cpu", "cuda", "mps"), "device")


def _target(typed: str) -> str:
    """Read what `--on` names. A well-known device needs no `torch:` before it."""
    name = typed.lower()
    found = _on_a_device(f"torch:{name}" if name.partition(":")[0] in WELL_KNOWN_DEVICES else name)
    return str(found) if found and found.source == "torch" else choose(typed, TARGETS, "target for --on")


def is_built_in(name: str) -> bool:
    """Say whether the backend that an entry names needs no file or plugin."""
    found = _on_a_device(name)
    return name in BUILT_IN or bool(found and found.device in WELL_KNOWN_DEVICES and str(found) == name)


def existing(typed: str, folder: str, what: str) -> str:
    """Return the absolute path of a file, or raise an error that calls it `what`."""
    path = os.path.abspath(os.path.join(folder, os.path.expanduser(typed)))
    if not os.path.isfile(path):
        raise InputError(f"the {what} {typed} does not exist")
    return path


def installed_adapters() -> dict[str, str]:
    """Return the adapters that other packages register, each with its module."""
    from importlib.metadata import entry_points  # Slow to import, and workers never need it.

    return {entry.name.lower(): entry.value for entry in entry_points(group=ENTRY_POINTS)}


def _interpreter(typed: str, folder: str) -> str:
    """Find a Python. A link stays a link: that is how a virtualenv's Python finds its packages."""
    path = os.path.abspath(os.path.join(folder, os.path.expanduser(typed)))
    found = shutil.which(os.path.join(path, "bin", "python")) or shutil.which(path) or shutil.which(typed)
    if not typed or not found:
        raise InputError(f"there is no Python interpreter at {typed!r}")
    return os.path.abspath(found)


def is_or_extends(name: str, base: str) -> bool:
    """Say whether a backend is `base` or adds options to it, as `torch:cuda:compile` does to `torch:cuda`."""
    return f"{name}:".startswith(f"{base}:")
