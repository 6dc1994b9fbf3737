"""Where PyTorch computes, on how many threads, and at which precision."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..runtime.errors import NgramkitError
from ..runtime.threads import thread_count


def device_named(name: str | None) -> torch.device:
    """None asks for a GPU where there is one."""
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        probe = torch.zeros(1, device=name)
        probe.item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise NgramkitError(f"PyTorch cannot use the device {name!r}: {str(error).splitlines()[0][:120]}") from None
    return probe.device


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def our_threads() -> Iterator[None]:
    """Within this block, PyTorch follows our `threads` setting. Running out of memory is a `MemoryError`."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(before, thread_count()))
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            raise MemoryError(str(error)) from None
        raise
    finally:
        torch.set_num_threads(before)
