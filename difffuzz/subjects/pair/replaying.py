"""Adapts a saved case to the pair's file as it is now."""

from dataclasses import replace

from difffuzz.backends.client import Backend
from difffuzz.backends.process import START_PATIENCE
from difffuzz.case.dtypes import FORMATS
from difffuzz.case.model import Case
from difffuzz.subject import CannotReplay
from difffuzz.subjects.pair.domain import Domain
from difffuzz.subjects.pair.record import Pair, operator_of, pair_of


def replayable(backend: Backend, domain: Domain, case: Case) -> Case:
    """Return the case for this pair, or raise `CannotReplay`. The user's limits only steer the search."""
    saved, own = pair_of(case), domain.pair
    if operator_of(replace(saved, part="")).name != operator_of(own).name and _given(saved) != _given(own):
        raise CannotReplay(f"it is a case of {case.op}")
    device = saved.device.partition(":")[0]
    if device not in ("cpu", own.device.partition(":")[0]) and not {"device", "on"} & dict(backend.spec.names).keys():
        raise CannotReplay(f"it failed on {device}, so add :device={device} to its file's name after -b")
    kinds = [(case.dtype_of(view) in FORMATS, len(view.shape)) for view in case.inputs[: len(_given(saved))]]
    is_like_the_example = kinds == [(arg.dtype in FORMATS, arg.example.ndim) for arg in domain.args[: len(_given(own))]]
    if not (is_like_the_example or saved.part or domain.drawn):
        raise CannotReplay("the example now has other arguments")
    case = _updated(domain, case)
    if why := backend.ask(("lacks", replace(case, earlier=())), START_PATIENCE):
        raise CannotReplay(why)
    return case


def _given(pair: Pair) -> tuple[str, ...]:
    return pair.names[: len(pair.names) - len(pair.held)]


def _updated(domain: Domain, case: Case) -> Case:
    """What the user allowed then, or allows here, holds. So do the weights that the case was saved with."""
    saved, own = pair_of(case), domain.pair
    if saved.part or domain.drawn:
        pair = replace(saved, file=own.file, problem=own.problem, kernel=own.kernel, on=own.on, cast=own.cast)
        pair = replace(pair, framework=own.framework, device=own.device, moved=own.moved)
    elif saved.full_size:
        pair = replace(own, full_size=True, init=saved.init)
    else:
        given = len(_given(own))
        written = (*(i for i in own.written if i < given), *(i for i in saved.written if i >= given))
        pair = replace(own, names=(*_given(own), *saved.held_names), held=saved.held, written=written)
    if saved.init.startswith("[") and own.init not in ("", "[]"):  # Its operands fit modules of the sizes that it had.
        pair = replace(pair, init=saved.init)
    params = dict(case.call.params, empty=domain.params.get("empty", case.call.params["empty"]))
    params["overwrite"] = (*params["overwrite"], *domain.params["overwrite"])
    params["precision"] = domain.params["precision"] or params["precision"]
    call = replace(case.call, operator=operator_of(pair), params=params)
    return replace(case, calls=(call,), earlier=tuple(_updated(domain, each) for each in case.earlier))
