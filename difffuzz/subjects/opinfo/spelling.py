"""The source of an OpInfo call, which a worker runs and a script prints. It uses the functions of `worker/calls.py`."""

from __future__ import annotations

import ast

from difffuzz.case.dtypes import COMPLEX
from difffuzz.case.model import Case, Transform
from difffuzz.subjects.opinfo import modules
from difffuzz.subjects.opinfo.record import IN_PLACE_FORMS, arguments_of, text_of, written

# torch leaves the signs of these vectors open, and the order of a general matrix's eigenvalues. So functions of them
# that do not depend on that are judged.
NOT_UNIQUE = {
    "linalg.eig": "of_eig({}, x0)",
    "linalg.eigvals": "of_eigvals({})",
    "linalg.eigh": "of_eigh({})",
    "linalg.svd": "of_svd({})",
    "svd": "of_legacy_svd({})",
}
# Their derivatives hold only among such matrices. The others name the argument that is a triangular factor.
HERMITIAN = ("cholesky", "linalg.cholesky", "linalg.cholesky_ex", "linalg.eigh", "linalg.eigvalsh")
TRIANGULAR = {"cholesky_inverse": 0, "cholesky_solve": 1}
INDUCTOR = repr("inductor")


def names_of(case: Case) -> list[str]:
    """Name a variable for each operand and each seed."""
    return [f"{'x' if view in case.inputs else 'seed'}{i}" for i, view in enumerate(case.views)]


def compiling(function: str, compiler: str) -> str:
    """Write a function as compiled, from the source of a backend of torch.compile."""
    backend = "" if compiler == INDUCTOR else f", backend={compiler}"
    return f"torch.compile({function}{backend}, fullgraph=True)"


def definition(case: Case, function: str, compiler: str = "") -> list[str]:
    """Write the lines that define `f`, from the operands and seeds to a tuple of results."""
    before, body = modules.source(case, function) if modules.is_a_module(case.op) else ([], _body(case, function))
    lines = [*before, f"def f({', '.join(names_of(case))}):", *(f"    {line}" for line in body)]
    wrappers = [_wrapper(case, each) for each in case.transforms]
    if compiler:  # The compiler has a backward pass of its own for autograd to call.
        wrappers.insert(0 if case.nest == ("vjp",) else len(wrappers), compiling("f", compiler))
    return [*lines, *(f"f = {each}" for each in wrappers)]


def _body(case: Case, function: str) -> list[str]:
    params, names, arguments = case.call.params, names_of(case), text_of(arguments_of(case))
    judged = NOT_UNIQUE.get(case.op, "tensors({})").format
    lines = [
        f"{name} = {name}.conj_physical().conj()"
        for name, view in zip(names, case.inputs)
        if params["conjugated"] and case.dtype_of(view) in COMPLEX
    ]
    lines += structured(case)
    if params["form"] == "out":
        lines += [f"out = out_for({function}({arguments}), {params['out']!r})", f"{function}({arguments}, out=out)"]
        return [*lines, f"return {judged('out')}"]
    if params["form"] in IN_PLACE_FORMS and (view := written(case)):
        name, method = names[case.inputs.index(view)], f"torch.Tensor.{function.rpartition('.')[2]}_({arguments})"
        if case.transforms:
            lines.append(f"{name} = {name}.clone()")
        call = method if params["form"] == "method" else f"{function}({arguments}, inplace=True)"
        return [*lines, call, f"return ({name},)"]
    return [*lines, f"return {judged(f'{function}({arguments})')}"]


def structured(case: Case) -> list[str]:
    """Write the assignments that keep a derivative among the matrices for which it holds."""
    call = arguments_of(case)
    names = [ast.unparse(each) for each in call.args if case.gradient]
    if case.op in HERMITIAN or "hermitian=True" in text_of(call):
        return [f"{x} = ({x} + {x}.mH) / 2" for x in names[:1]]
    side = "triu" if "True" in text_of(call) else "tril"  # `upper` is their only flag.
    return [f"{x} = {x}.{side}()" for at, x in enumerate(names) if at == TRIANGULAR.get(case.op)]


def _wrapper(case: Case, transform: Transform) -> str:
    over, seeds = ([case.views.index(view) for view in views] for views in (transform.over, transform.seeds))
    if transform.kind == "vmap":
        axes = dict(zip(over, transform.axes))
        return f"vmap(f, {tuple(map(axes.get, range(len(case.views))))})"
    layout = case.call.params["cotangent"]
    name = "gradient" if case.nest == ("vjp",) else transform.kind
    arguments = f"f, {over}, {seeds if name == 'jvp' else seeds[0]}"
    return f"{name}({arguments})" if layout == "packed" else f"{name}({arguments}, {layout!r})"
