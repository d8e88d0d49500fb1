"""Faster linear layers for a frozen model on an x86 CPU: prepacked, or in 8 bits where bfloat16 is missing."""

import math
from typing import Any

import torch

from .hardware import best_dtype

BLOCK = 64
ZERO = 128  # the kernel takes unsigned inputs


def hadamard(size: int) -> torch.Tensor:
    """An orthogonal matrix whose entries are all equally large. `size` is a power of two."""
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix / math.sqrt(size)


def weight_levels() -> int:
    """Without VNNI instructions, two products are added in 16 bits, which full 8-bit weights would overflow."""
    return 127 if any(torch.cpu.get_capabilities().get(flag) for flag in ("avx512_vnni", "avx_vnni")) else 63


class Int8Linear(torch.nn.Module):
    """A linear layer with one scale for each weight row and each token, so a row never depends on its batch.

    A few input features are far larger than the rest, and would round those to 0. Rotating the inputs and the
    weights alike spreads them out and keeps the product (the idea of QuaRot, Ashkboos et al., 2024).
    """

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self.rotation, self.bias = hadamard(math.gcd(BLOCK, layer.in_features)), layer.bias
        weights, scales = self.rotate_and_scale(layer.weight, weight_levels())
        self.packed = torch.ops.onednn.qlinear_prepack(weights.round_().to(torch.int8), None)
        self.scales, self.zeros = scales[:, 0], torch.zeros(len(scales), dtype=torch.int32)

    def rotate_and_scale(self, x: torch.Tensor, levels: int) -> tuple[torch.Tensor, torch.Tensor]:
        x = (x.reshape(-1, len(self.rotation)).float() @ self.rotation).view(x.shape)
        scales = torch.maximum(x.amax(-1, keepdim=True), -x.amin(-1, keepdim=True)).clamp_(min=1e-12) / levels
        return x.div_(scales), scales

    def forward(self, x: torch.Tensor) -> Any:
        if not x.numel():  # a chunk in which no prompt ends asks for no logits, and the kernel would drop a dimension
            return x.new_empty(*x.shape[:-1], len(self.scales))
        inputs, scales = self.rotate_and_scale(x, 127)
        rounded = inputs.add_(ZERO + 0.5).to(torch.uint8)
        y = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, ZERO, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        ).mul_(scales)
        return (y if self.bias is None else y.add_(self.bias)).to(x.dtype)


class PrepackedLinear(torch.nn.Module):
    """A frozen linear layer whose weights are laid out once for the CPU's kernels, not at every call."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self.packed, self.bias = torch.ops.mkldnn._reorder_linear_weight(layer.weight, 64), layer.bias

    def forward(self, x: torch.Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")


def prepack(network: Any, int8: bool = False) -> None:
    """Speed up a model that will never be trained, where the CPU allows it."""
    native = network.dtype in (torch.float32, best_dtype("cpu")) and torch.cpu.get_capabilities().get("avx2")
    if network.device.type == "cpu" and native:
        # By name, so that each layer's old weights are freed before the next is copied.
        for name in [name for name, layer in network.named_modules() if type(layer) is torch.nn.Linear]:
            network.set_submodule(name, (Int8Linear if int8 else PrepackedLinear)(network.get_submodule(name)))
