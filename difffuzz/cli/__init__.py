"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import atexit
import gc
import io
import os
import signal
import sys
import traceback
from typing import Any, TextIO

import click

from difffuzz.cli import bisect, compare, corpus, fuzzing, inspect, reporting
from difffuzz.errors import InputError, choose


class _Stream(io.FileIO):
    def write(self, data: Any) -> int:
        """Write, or pretend to if the reader has left, as `head` does. That must not cost the findings and reports."""
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _unbreakable(stream: Any) -> TextIO:
    raw = io.BufferedWriter(_Stream(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(raw, stream.encoding, "backslashreplace", line_buffering=True)


class _Commands(click.Group):
    """Suggests the nearest command, and turns exceptions and signals into exit codes."""

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        return super().resolve_command(ctx, [choose(args[0], self.commands, "command"), *args[1:]])

    def invoke(self, ctx: click.Context) -> Any:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
        if sys.stdout and sys.stderr and (sys.stdout, sys.stderr) == (sys.__stdout__, sys.__stderr__):
            sys.stdout, sys.stderr = _unbreakable(sys.stdout), _unbreakable(sys.stderr)
        try:
            return super().invoke(ctx)
        except InputError as error:
            click.echo(f"error: {error}", err=True)
            sys.exit(2)
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except Exception:
            click.echo(f"{traceback.format_exc()}difffuzz itself failed", err=True)
            sys.exit(3)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "token_normalize_func": str.lower})
@click.version_option(package_name="difffuzz")
def main() -> None:
    """Find wrong results in numpy, torch and JAX, and say who is wrong, by how much and why."""
    gc.set_threshold(100_000)  # A large corpus is many small objects and no cycles.
    atexit.register(gc.freeze)  # Python would search them all for cycles on its way out.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Each job has one core.
    # glibc would hand each large array back to the kernel, and fault its pages in again for the next batch.
    os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
    os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**27))


for _module in (fuzzing, compare, corpus, bisect, inspect, reporting):
    for _command in vars(_module).values():
        if isinstance(_command, click.Command):
            main.add_command(_command)
