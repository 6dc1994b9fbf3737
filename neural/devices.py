"""Where PyTorch computes, on how many threads, and at which precision.

Our results do not depend on the settings that the caller has given PyTorch, and we leave those as they were. Those
that belong to a thread are replaced within `own_settings`. Those that belong to the whole process cannot be, so this
package never reads them: it names the dtype of every tensor that it makes, and draws from generators of its own.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

import psutil
import torch

from ..runtime.arrays import Array
from ..runtime.errors import NgramkitError
from ..runtime.limits import number_in_environment
from ..runtime.threads import may_have_inherited_openmp, thread_count

T = TypeVar("T")

CPU = torch.device("cpu")

_lock = threading.Lock()
if hasattr(os, "register_at_fork"):  # A child must not inherit a lock that another thread holds.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def device_named(name: str | None) -> torch.device:
    """Return the device of this name, once it is known to work. None asks for a GPU where there is one."""
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or CPU
    try:
        probe = torch.zeros(1, dtype=torch.float32, device=name)
        probe.item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise NgramkitError(f"PyTorch cannot use the device {name!r}: {str(error).splitlines()[0][:120]}") from None
    return probe.device


def sent(array: Array, device: torch.device) -> torch.Tensor:
    """Return an array as a tensor on a device, without waiting for the device's other work."""
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether the device has instructions for products in bfloat16."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def own_settings(device: torch.device = CPU, gradients: bool = False) -> Iterator[None]:
    """Replace the calling thread's PyTorch settings with ours for the length of the block.

    Inference mode and autocast are off, new tensors are on the CPU, and PyTorch follows our `threads` setting.
    `device` is the one that the block computes on. Running out of memory raises `MemoryError`.
    """
    with ExitStack() as stack:
        if torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(gradients))
        for kind in {"cpu", device.type}:
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        if torch.get_default_device() != CPU:  # Having a default device slows every operation.
            stack.enter_context(CPU)
        with _lock:
            before = torch.get_num_threads()
        if (wanted := _torch_threads()) != before:
            stack.callback(_set_threads, before)
            _set_threads(wanted)
        try:
            yield
        except RuntimeError as error:
            if isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error):
                raise MemoryError(str(error)) from None
            raise


def _torch_threads() -> int:
    """Return our number of threads, but no more than PyTorch would start with."""
    if may_have_inherited_openmp():
        return 1
    return min(thread_count(), number_in_environment("OMP_NUM_THREADS") or _physical_cores())


@functools.cache
def _physical_cores() -> int:
    return psutil.cpu_count(logical=False) or os.cpu_count() or 1


def _set_threads(count: int) -> None:
    """Set PyTorch's number of threads for the calling thread alone.

    `torch.set_num_threads` also sets the number that new threads start with, so a new thread puts that back.
    """
    with _lock:
        default = _in_new_thread(torch.get_num_threads)
        torch.set_num_threads(count)
        if count != default:
            _in_new_thread(lambda: torch.set_num_threads(default))


def _in_new_thread(function: Callable[[], T]) -> T:
    results: list[T] = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]
