"""Turn a kernel into machine code. Only this module and lowering.py import numba."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types
from numba.extending import (
    intrinsic,
)

from .kernels import FAULT, Signature, helpers
from .lowering import I64, OPTIONS, KernelArray, register_helper


def object_code(function: Callable[..., Any], signature: Signature, symbol: str, machine: Any) -> bytes:
    """An object file whose `int64 symbol(int64 *words)` unpacks its arguments and runs the kernel."""
    for each in helpers:
        register_helper(each)
    argument_types = [_numba_type(each) for each in signature]
    compiled = numba.njit(tuple(argument_types), **OPTIONS)(function)
    result = compiled.overloads[tuple(argument_types)]

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        words = (_word(builder, arguments[0], i) for i in count())
        values = [_unpack(context, builder, each, words) for each in argument_types]
        context.add_linking_libs([result.library])
        status, value = context.call_internal_no_propagate(builder, result.fndesc, result.signature, values)
        kind = result.signature.return_type
        value = I64(0) if kind == types.none else context.cast(builder, value, kind, types.int64)
        return builder.select(status.is_error, I64(FAULT), value)

    run = intrinsic(lambda _, words: (types.int64(words), emit))
    entry = numba.cfunc(types.int64(types.CPointer(types.int64)), _nrt=False)(lambda words: run(words))
    module = llvm.parse_assembly(entry.inspect_llvm())
    module.get_function(entry.native_name).name = symbol
    _keep_only(module, symbol, machine)
    return bytes(machine.emit_object(module))


def _keep_only(module: Any, symbol: str, machine: Any) -> None:
    """Drop all but the entry point, and make sure that it calls nothing of numba's or Python's."""
    for value in [*module.functions, *module.global_variables]:
        if not value.is_declaration and value.name != symbol and not value.name.startswith("llvm."):
            value.linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    needed = [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    if needed:
        raise RuntimeError(f"the kernel {symbol} allocates or raises: it needs {', '.join(needed)}")


def _numba_type(kind: Any) -> Any:
    if kind is int:
        return types.int64
    if kind is float:
        return types.float64
    if isinstance(kind[0], str):
        return KernelArray(numba.from_dtype(np.dtype(kind[0])), kind[1])
    return types.BaseTuple.from_types([_numba_type(each) for each in kind[1]], kind[0])


def _word(builder: Any, words: Any, index: int) -> Any:
    return builder.load(builder.gep(words, [I64(index)]))


def _unpack(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    """The reverse of `kernels._flatten`, for one argument."""
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [_unpack(context, builder, each, words) for each in kind])
    if not isinstance(kind, types.Array):
        return builder.bitcast(next(words), context.get_value_type(kind))
    array = context.make_array(kind)(context, builder)
    # In NumPy's ABI, the object's header is followed by a word each for the data, ndim and the shape.
    fields = builder.inttoptr(builder.add(next(words), I64(object.__basicsize__)), I64.as_pointer())
    data = builder.inttoptr(_word(builder, fields, 0), array.data.type)
    lengths = builder.inttoptr(_word(builder, fields, 2), I64.as_pointer())
    shape = [_word(builder, lengths, axis) for axis in range(kind.ndim)]
    strides = [I64(kind.dtype.bitwidth // 8 if kind.dtype != types.boolean else 1)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()
