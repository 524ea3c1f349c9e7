"""Lists a library's releases and installs them, each in a virtualenv. uv does both, with the user's own index."""

import datetime
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from difffuzz.backends.process import CACHE
from difffuzz.errors import InputError, counted

FOLDER = CACHE / "releases"
PYTHONS = ("3.14", "3.13", "3.12", "3.11", "3.10")  # Those on which a worker runs.
# What is installed at a release's version. The first lists the releases, as its wheels say which Pythons they take.
PACKAGES = {"jax": ("jaxlib", "jax")}
BESIDE = {"torch": ("expecttest", "setuptools")}  # For OpInfo, and for the compiler.
OF_ITS_TIME = ("numpy", "scipy", "ml-dtypes")  # An old release breaks on later ones of these, and does not say so.


class Release(NamedTuple):
    version: str
    uploaded: datetime.datetime | None


class NotInstalled(Exception):
    """The message is uv's reason."""


class Installer:
    """`package` may have extras, as in `mlx[cpu]`. `say` is told of each download before it starts."""

    def __init__(self, package: str, say: Callable[[str], None]) -> None:
        uv = shutil.which("uv", path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]))
        if not uv:
            raise InputError("bisect needs uv; install it, or difffuzz with its `bisect` extra")
        if not re.fullmatch(r"\w[\w.-]*(\[[\w,.-]+\])?", package):
            raise InputError(f"{package[:100]!r} is not the name of a package")
        self.name, self._uv, self._say = package.partition("[")[0].lower(), uv, say
        self._packages = PACKAGES.get(package.lower(), (package,))
        self._of_the_cpu = ["--torch-backend", "cpu"] if self.name == "torch" else []
        own = "{}.{}".format(*sys.version_info)
        self._pythons = {own: sys.executable} | {each: each for each in PYTHONS if each != own}  # The likeliest first.

    def releases(self) -> list[Release]:
        """Return the releases that have a wheel for this machine, oldest first. uv names one at a time."""
        found, failure = list[Release](), None
        for python in PYTHONS:
            try:
                while True:
                    older = f"<{found[-1].version}" if found else ""
                    (newest,) = _packages_in(self._lock([self._packages[0] + older], python, "--no-deps"))
                    found.append(Release(newest["version"], newest["wheels"][0].get("upload-time")))
            except NotInstalled as error:
                failure = error
        if not found:
            raise InputError(f"uv finds no release of {self.name}: {failure}")
        return found[::-1]

    def installed(self, release: Release) -> str:
        """Return the Python that has a release, which is installed unless the cache has it."""
        folder, failures = FOLDER / f"{self.name}-{release.version}", []
        for python in [] if (folder / "ready").exists() else list(self._pythons):
            try:
                self._install(release, python, folder)
                break
            except NotInstalled as error:
                failures.append(error)
        if not (folder / "ready").exists():
            lacking = " or ".join(each for each in PYTHONS if each not in self._pythons)
            raise NotInstalled(f"{failures[0]}{f'; uv finds no Python {lacking}' if lacking else ''}")
        return str(folder / "bin" / "python")

    def _install(self, release: Release, python: str, folder: Path) -> None:
        lock = self._lock_of(release, python)
        try:
            self._run("venv", "--clear", "--python", self._pythons[python], str(folder))
        except NotInstalled:
            if self._pythons[python] != sys.executable:
                del self._pythons[python]
            raise
        packages = _packages_in(lock)
        megabytes = sum(each["wheels"][0].get("size", 0) for each in packages) / 1e6
        what = f"{counted(len(packages), 'package')}, {megabytes:,.0f} MB to download unless uv has them"
        self._say(f"Installing {self.name} {release.version} on Python {python}: {what}.")
        (folder / "pylock.toml").write_text(lock, "utf-8")
        self._run("pip", "sync", "--python", str(folder), str(folder / "pylock.toml"))
        (folder / "ready").touch()

    def _lock_of(self, release: Release, python: str) -> str:
        wanted = [*(f"{each}=={release.version}" for each in self._packages), "numpy", *BESIDE.get(self.name, ())]
        until = release.uploaded and (release.uploaded + datetime.timedelta(days=1)).date()
        dated = [f"--exclude-newer-package={each}={until}" for each in OF_ITS_TIME if until]
        usual = self._lock(wanted, python, *dated)
        if not self._of_the_cpu:
            return usual
        try:
            return self._lock(wanted, python, *dated, *self._of_the_cpu)
        except NotInstalled as error:
            self._say(f"torch's CPU builds cannot be had, so the usual, larger ones are taken: {error}")
            self._of_the_cpu = []
            return usual

    def _lock(self, requirements: Sequence[str], python: str, *flags: str) -> str:
        """Resolve requirements for a version of Python, which need not be installed."""
        words = "--python", sys.executable, "--python-version", python, "--only-binary", ":all:", *flags
        return self._run("pip", "compile", "-", "--format", "pylock.toml", *words, given="\n".join(requirements))

    def _run(self, *words: str, given: str = "") -> str:
        done = subprocess.run([self._uv, "--quiet", *words], input=given, capture_output=True, encoding="utf-8")
        if done.returncode:
            raise NotInstalled(" ".join(done.stderr.split()).removeprefix("error: ")[:200])
        return done.stdout


def _packages_in(lock: str) -> list[dict[str, Any]]:
    packages: list[dict[str, Any]] = tomllib.loads(lock)["packages"]
    return packages
