"""The precision that training uses, and frames in device memory."""

import torch

from edge.common.arrays import Array

_RESERVED_BYTES = 16 << 30  # of device memory, for activations and gradients
_FRAMES_PER_UPLOAD = 64


def enable_mixed_precision(device: torch.device) -> torch.autocast:
    """Use bfloat16 where the hardware has it. Emulated, it is slower than FP32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, is_native)


def try_copy_to_device(device: torch.device, planes: Array) -> torch.Tensor | None:
    """Return a copy on a GPU with enough free memory, which data loaders could not keep busy."""
    if device.type != "cuda" or planes.nbytes + _RESERVED_BYTES > torch.cuda.mem_get_info()[0]:
        return None
    copy = torch.empty(planes.shape, dtype=torch.uint8, device=device)
    for start in range(0, len(planes), _FRAMES_PER_UPLOAD):
        rows = slice(start, start + _FRAMES_PER_UPLOAD)
        copy[rows] = torch.tensor(planes[rows])
    return copy
