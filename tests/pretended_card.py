"""A CUDA card on a machine without one: `with pretended_card(): ...`.

Tensors stay on the CPU. Those that were sent to "cuda" are marked and say so, and an operation that a real card would
refuse raises an error. It tries no kernel and measures no memory, and it holds only in the thread that entered it.
"""

from contextlib import contextmanager

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from transformers import AutoModelForCausalLM

CARD = torch.device("cuda", 0)
MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "backward", "grad"}


def tensors_in(*things):
    return [x for x in tree_leaves(things) if isinstance(x, torch.Tensor) and not (x.is_meta or x.is_mkldnn)]


def on_card(tensor):
    return getattr(tensor.untyped_storage(), "on_card", False)


def mark(*things):
    for tensor in tensors_in(things):
        tensor.untyped_storage().on_card = True


def is_card(device):
    return device is not None and (isinstance(device, int) or str(device).startswith("cuda"))


class PretendedCard(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        given = tensors_in(args, kwargs)
        uses_card = any(map(on_card, given))
        if name == "__get__" and uses_card and (asked := function.__self__.__name__) in ("device", "is_cuda", "is_cpu"):
            return {"device": CARD, "is_cuda": True, "is_cpu": False}[asked]
        if name in ("to", "cuda", "cpu") and given:
            return moved(name, *args, **kwargs)
        if name in ("numpy", "__array__") and uses_card:
            raise TypeError("can't convert a tensor on the card to numpy")
        if kwargs.get("device") is not None and name != "_parse_to":
            uses_card = is_card(kwargs["device"])
            result = function(*args, **kwargs | ({"device": "cpu"} if uses_card else {}))
            result = result.clone() if any(result is tensor for tensor in given) else result
        else:
            if uses_card and name not in MAY_MIX:
                indexes = tensors_in(args[1]) if name in ("__getitem__", "__setitem__") else []
                if any(x.dim() and not on_card(x) and not any(x is index for index in indexes) for x in given):
                    raise RuntimeError(f"{name} expected all tensors on one device, but found cuda:0 and cpu")
            result = function(*args, **kwargs)
        if uses_card and name != "copy_":
            mark(result)
        return result


def moved(how, tensor, *args, copy=False, **kwargs):
    if how == "to" and args and isinstance(args[0], torch.Tensor):
        args = ("cuda" if on_card(args[0]) else "cpu", args[0].dtype)
    device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs) if how == "to" else (how, None)
    if str(device) == "meta":
        return tensor.to("meta")
    to_card = on_card(tensor) if device is None else is_card(device)
    result = tensor.to(dtype=dtype or tensor.dtype, copy=copy or to_card != on_card(tensor))
    if to_card:
        mark(result)
    return result


@contextmanager
def pretended_card(capability=(8, 6), gigabytes=8):
    """While it lasts, device="auto" chooses the card. Models that were loaded before are out of its sight."""
    load = AutoModelForCausalLM.from_pretrained

    def load_and_mark(name, device_map=None, **options):
        device = device_map[""] if isinstance(device_map, dict) else device_map
        loaded = load(name, device_map={"": "cpu"}, **options)
        network = loaded[0] if isinstance(loaded, tuple) else loaded
        if is_card(device) or device == "auto":
            scales = [vars(each.quant_state) for each in network.parameters() if hasattr(each, "quant_state")]
            mark(list(network.parameters()), list(network.buffers()), scales)
        return loaded

    answers = dict(get_device_capability=capability, mem_get_info=(gigabytes * 1e9,) * 2, empty_cache=None)
    answers |= dict(memory_allocated=0, memory_reserved=0, get_per_process_memory_fraction=1.0, synchronize=None)
    with pytest.MonkeyPatch.context() as patch, PretendedCard():
        patch.setattr("scoreflow_lite.models.hardware.has_cuda", lambda: True)
        patch.setattr("scoreflow_lite.models.resident.LOADED", {})
        patch.setattr(AutoModelForCausalLM, "from_pretrained", load_and_mark)
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
        yield
