"""A torch device called "sim", which computes on the CPU and has the awkward habits of an accelerator.

It has its own memory, no float64, TF32 products, sums in a changing order, an assertion that spoils the process, a
slow start, and no use after a fork.
"""

import atexit
import functools
import os
import random
import time
import types

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten, DEVICE, START_SECONDS = torch.ops.aten, "sim", 0.1
CPU_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
# These only describe memory, so the CPU's kernels serve as they are.
VIEWS = {"as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex", "is_set_to"}
# torch composes these of other operators on a device that has no kernel for them.
COMPOSITES = ("convolution", "convolution_backward", "ldexp.Tensor", "ldexp.out", "ldexp_", "kaiser_window.beta")
INDEXING = {"gather", "index_select", "scatter", "scatter_add", "index_add", "embedding", "binary_cross_entropy"}
PRODUCTS = {"mm", "bmm", "addmm", "baddbmm"}
kernels = {}  # By operator, what runs in place of the CPU's kernel. It is given that kernel first.
state = types.SimpleNamespace(started_in=None, spoilt=False)


def start():
    if state.started_in is None:
        time.sleep(START_SECONDS)
        state.started_in = os.getpid()
    if state.started_in != os.getpid():
        raise RuntimeError("sim cannot be used in a fork of a process that has started it")
    if state.spoilt:
        raise RuntimeError("sim error: device-side assert triggered")


def is_available():
    start()  # As asking for a GPU does.
    return True


def _storage(memory, device):
    """Return a storage on a device for the same bytes, which keeps them alive."""
    storage = torch._C._construct_storage_from_data_pointer(memory.data_ptr(), torch.device(device), memory.nbytes())
    storage.memory = memory
    return storage


def _describe(tensor, storage, like):
    aten.set_.source_Storage_storage_offset.redispatch(
        CPU_KEYS, tensor, storage, like.storage_offset(), like.shape, like.stride()
    )
    return tensor


def on_the_host(value):
    """Return a CPU tensor over a tensor's own memory."""
    if isinstance(value, torch.device) and value.type == DEVICE:
        return torch.device("cpu")
    if not (torch.is_tensor(value) and value.device.type == DEVICE):
        return value
    memory = getattr(value.untyped_storage(), "memory", None) or torch.UntypedStorage(0)
    host = torch.empty(0, dtype=value.dtype).set_(memory, value.storage_offset(), value.shape, value.stride())
    torch._C._set_conj(host, value.is_conj())
    torch._C._set_neg(host, value.is_neg())
    return host


def on_the_device(host):
    if not torch.is_tensor(host):
        return host
    if host.ndim and host.dtype in (torch.float64, torch.complex128):  # torch itself wraps numbers in such tensors.
        raise TypeError("sim does not support float64")
    if host.layout != torch.strided:
        raise NotImplementedError("sim has only dense tensors")
    host = host.clone() if host._is_zerotensor() else host.resolve_conj().resolve_neg()
    return _describe(
        torch._C._acc.create_empty_tensor((0,), host.dtype), _storage(host.untyped_storage(), "sim:0"), host
    )


def _tf32(x):
    is_single = torch.is_tensor(x) and x.dtype == torch.float32 and x.ndim > 1
    return (x.contiguous().view(torch.int32) & -(2**13)).view(torch.float32) if is_single else x


def _with_its_habits(op, args, kwargs):
    name = op.overloadpacket.__name__.rstrip("_")
    if name in PRODUCTS and torch.backends.cuda.matmul.allow_tf32:
        args = [*args[:-2], *map(_tf32, args[-2:])]
    elif name == "convolution" and torch.backends.cudnn.allow_tf32:
        args = [*map(_tf32, args[:2]), *args[2:]]
    elif name == "index_add" and args[2].ndim == 1 and args[3].ndim and args[3].shape[args[1]] == len(args[2]):
        order = torch.tensor(random.SystemRandom().sample(range(len(args[2])), len(args[2])), dtype=torch.long)
        args = [*args[:2], args[2][order], args[3].index_select(args[1], order)]
    wanted = (str(each.type) for each in op._schema.arguments)
    if any(kind == "Tensor" and not torch.is_tensor(arg) for kind, arg in zip(wanted, args)):
        op = op.overloadpacket  # A number that was wrapped as a tensor arrives unwrapped.
    try:
        return kernels.get(name, lambda plain, *args, **kwargs: plain(*args, **kwargs))(op, *args, **kwargs)
    except (IndexError, RuntimeError) as error:
        if name in INDEXING and any(words in str(error) for words in ("out of bounds", "out of range", "between 0")):
            state.spoilt = "Dimension" not in str(error)
            start()
        raise


def _compute(op, *args, **kwargs):
    start()
    tensors = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each)]
    if "index" not in op.name() and "copy" not in op.name() and any(x.is_cpu and x.ndim for x in tensors):
        raise RuntimeError("Expected all tensors to be on the same device, but found sim and cpu")
    hosts = {id(each): on_the_host(each) for each in tensors}
    given, keywords = tree_map(lambda each: hosts.get(id(each), on_the_host(each)), (args, kwargs))
    result = _with_its_habits(op, given, keywords)
    for each in (each for each in tensors if not each.is_cpu):  # A call may resize what it writes.
        host = hosts[id(each)]
        if (host.shape, host.stride()) != (each.shape, each.stride()) or (
            host.numel() and host.data_ptr() != each.data_ptr()
        ):
            _describe(each, _storage(host.untyped_storage(), "sim:0"), host)
    own = {id(hosts[id(each)]): each for each in tensors}
    return tree_map(lambda each: own[id(each)] if id(each) in own else on_the_device(each), result)


def _copy(source, destination, non_blocking=False):
    start()
    on_the_host(destination).copy_(on_the_host(source))
    return destination


def _register():
    vars(module := types.ModuleType(DEVICE)).update(
        is_available=is_available,
        is_initialized=lambda: state.started_in is not None,
        get_device_name=lambda *_: "a simulated device",
        current_device=lambda: 0,
        device_count=lambda: 1,
        _is_in_bad_fork=lambda: False,
        manual_seed_all=lambda seed: None,
        get_rng_state=lambda *_: torch.get_rng_state(),
        set_rng_state=lambda *_: None,
        get_amp_supported_dtype=lambda: [torch.bfloat16, torch.float16],
    )
    _setup_privateuseone_for_python_backend(DEVICE, module)
    torch._tensor_str.tensor_totype = lambda x: x.float()  # Printing would use float64.
    library = torch.library.Library("aten", "IMPL")
    library.impl("_copy_from", _copy, "PrivateUse1")
    for key in "Conjugate", "Negative":  # They would resolve the flag by copying, and so for ever.
        library.impl("_copy_from", torch.library.fallthrough_kernel, key)
    on_the_cpu = torch._C._dispatch_get_registrations_for_dispatch_key("CPU")
    for name in sorted(
        {*COMPOSITES, *(each.removeprefix("aten::") for each in on_the_cpu if each.startswith("aten::"))}
    ):
        packet, _, overload = name.partition(".")
        op = getattr(getattr(aten, packet), overload or "default")
        is_a_view = packet in VIEWS or (packet == "set_" and overload)
        library.impl(
            name,
            functools.partial(op.redispatch, CPU_KEYS) if is_a_view else functools.partial(_compute, op),
            "PrivateUse1",
        )
    return library


LIBRARY = _register()
# Autograd's thread for the device frees its last tensors after a backward pass has returned. That takes the GIL, and
# aborts the process if Python has begun to shut down.
atexit.register(time.sleep, 0.2)
