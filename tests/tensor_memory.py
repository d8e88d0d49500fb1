"""Measures the memory of tensors on any device, by watching every operation's outputs live and die."""

import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class TensorMemory(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.live, self.now, self.peak = set(), 0, 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        given = {x.untyped_storage().data_ptr() for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)}
        for storage in (x.untyped_storage() for x in tree_leaves(result) if isinstance(x, torch.Tensor)):
            if (address := storage.data_ptr()) not in given and address not in self.live:
                self.live.add(address)
                self.now += storage.nbytes()
                weakref.finalize(storage, self.free, address, storage.nbytes())
        self.peak = max(self.peak, self.now)
        return result

    def free(self, address, size):
        self.live.discard(address)
        self.now -= size
