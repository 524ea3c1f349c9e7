"""The command that fuzzes a user's kernel against their own reference."""

from dataclasses import replace
from typing import Any

import click

from difffuzz.cli import options
from difffuzz.cli.flags import Flags


@click.command()
@click.argument("file", metavar="[PROBLEM.py] FILE.py")
@click.argument("solution", required=False, metavar="")
@click.option("--reference", metavar="NAME", help="Default: reference, or KernelBench's Model.")
@click.option("--kernel", metavar="NAME", help="Default: kernel, or KernelBench's ModelNew.")
@click.option("--example", metavar="NAME", help="Default: example, or KernelBench's get_inputs.")
@click.option(
    "--on",
    metavar="TARGET",
    help="Test the reference on torch:compile, torch:autocast, a device, onnxruntime or FILE.py.",
)
@click.option("--device", metavar="DEVICE", help="Move the example and both modules there, as in cuda or mps.")
@options.names("--size", metavar="[AXIS=]LOW..HIGH", help="Lengths, such as x.1=64..4096 for x.shape[1].")
@options.names("--multiple-of", metavar="[AXIS=]N", help="Only lengths that are multiples of N.")
@options.names("--range", metavar="[ARG=]LOW..HIGH", help="Values, such as x=-1..1.")
@options.names("--fixed", metavar="ARG", help="Keep this argument as the example has it.")
@options.names("--dtype", help="Float dtypes to try in place of the example's.")
@options.names("--gradient", metavar="ARG", help="Check the gradient of this argument too.")
@options.names("--overwrite", metavar="ARG", help="The kernel may overwrite this argument, `cotangent` or `result`.")
@click.option("--precision", metavar="NAME", help="What is allowed: tf32, float16, bfloat16, int8 or normwise.")
@click.option("--tied", is_flag=True, help="Axes that are equal in the example stay equal.")
@click.option("--packed", is_flag=True, help="Only the example's memory layouts.")
@click.option("--specials", is_flag=True, help="Infinities and NaNs too.")
@click.option("--deterministic", is_flag=True, help="Two calls on one input must give the same bits.")
@options.shared(*options.SEARCH, *options.JUDGING, options.JSON, options.JUNIT)
def compare(flags: Flags, file: str, solution: str | None, **given: Any) -> None:
    """Fuzz a kernel against its reference, with no tolerance to choose.

    FILE.py defines `reference`, `kernel`, and `example()`, which returns their arguments. Two files are KernelBench's
    problem and solution. With --on, the kernel is the reference itself on that target.
    """
    from difffuzz.backends.spec import Limits, Spec, existing
    from difffuzz.cli import campaigns

    names = {role: given.pop(role) for role in ("reference", "kernel", "example", "on", "device")}
    limits = {name: value for name in Limits._fields if (value := given.pop(name))}
    spec = flags.project.configured(Spec(existing(solution or file, ".", "file")))
    spec = spec.naming(**names, problem=solution and file)
    flags.specs = (replace(spec, limits=spec.limits._replace(**limits), subject="pair"),)
    flags.backends = (file,)  # As with -b, the settings' backends and target do not apply.
    campaigns.run_and_report(campaigns.new_run(flags, seconds=campaigns.budget_seconds(flags)), flags)
