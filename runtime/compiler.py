"""Turn a kernel into machine code. Only this module and lowering.py import numba."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import count
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .kernels import FAULT, PYTHON_FUNCTIONS, Buffer, Signature, helpers
from .lowering import I64, OPTIONS, KernelArray, register_helper

_BUFFER_WORDS = 10  # The size of Python's Py_buffer, which starts with the data, their owner and their size.


def object_code(function: Callable[..., Any], signature: Signature, symbol: str, machine: Any) -> bytes:
    """An object file whose `int64 symbol(int64 *words)` unpacks its arguments and runs the kernel.

    With a `Buffer` in the signature, the symbol is a METH_FASTCALL function instead, whose `self` holds the words.
    """
    for each in helpers:
        register_helper(each)
    argument_types = [_numba_type(each) for each in signature]
    compiled = numba.njit(tuple(argument_types), **OPTIONS)(function)
    result = compiled.overloads[tuple(argument_types)]

    def run_kernel(context: Any, builder: Any, values: list[Any], wanted: Any) -> tuple[Any, Any]:
        context.add_linking_libs([result.library])
        status, value = context.call_internal_no_propagate(builder, result.fndesc, result.signature, values)
        kind = result.signature.return_type
        return status.is_error, I64(0) if kind == types.none else context.cast(builder, value, kind, wanted)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        words = (_word(builder, arguments[0], i) for i in count())
        values = [_unpack(context, builder, each, words) for each in argument_types]
        failed, value = run_kernel(context, builder, values, types.int64)
        return builder.select(failed, I64(FAULT), value)

    def emit_builtin(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _builtin_body(context, builder, signature, run_kernel, *arguments)

    pointer = types.CPointer(types.int64)
    if any(isinstance(each, Buffer) for each in signature):
        run = intrinsic(lambda _, own, given, number: (types.int64(own, given, number), emit_builtin))
        entry = numba.cfunc(types.int64(types.int64, pointer, types.int64), _nrt=False)(lambda a, b, c: run(a, b, c))
    else:
        run = intrinsic(lambda _, words: (types.int64(words), emit))
        entry = numba.cfunc(types.int64(pointer), _nrt=False)(lambda words: run(words))
    module = llvm.parse_assembly(entry.inspect_llvm())
    module.get_function(entry.native_name).name = symbol
    _keep_only(module, symbol, machine)
    return bytes(machine.emit_object(module))


def _builtin_body(
    context: Any, builder: Any, signature: Signature, run_kernel: Callable[..., Any], own: Any, given: Any, number: Any
) -> Any:
    """Borrow the buffers of the `number` objects in `given`, and run the kernel. Returns a Python float, or NULL."""
    content = builder.inttoptr(builder.add(own, I64(bytes.__basicsize__ - 1)), I64.as_pointer())
    words = (_word(builder, content, i) for i in count())
    get_buffer, release, new_float, bad_argument = (next(words) for _ in PYTHON_FUNCTIONS)

    def call(address: Any, returns: Any, *values: Any) -> Any:
        kind = ir.FunctionType(returns, [value.type for value in values])
        return builder.call(builder.inttoptr(address, kind.as_pointer()), values)

    status, answer = ir.IntType(32), cgutils.alloca_once_value(builder, I64(0))
    wanted = I64(sum(isinstance(each, Buffer) for each in signature))
    with builder.if_then(builder.icmp_signed("!=", number, wanted), likely=False):
        call(bad_argument, status)
    with builder.if_then(builder.icmp_signed("==", number, wanted), likely=True), ExitStack() as blocks:
        values, objects = [], (_word(builder, given, i) for i in count())
        for each in signature:
            if not isinstance(each, Buffer):
                values.append(_unpack(context, builder, _numba_type(each), words))
                continue
            view = cgutils.alloca_once(builder, I64, _BUFFER_WORDS)
            refused = call(get_buffer, status, next(objects), view, status(0))
            blocks.enter_context(builder.if_then(builder.icmp_signed("==", refused, status(0)), likely=True))
            blocks.callback(call, release, ir.VoidType(), view)
            length = builder.udiv(_word(builder, view, 2), I64(np.dtype(each.dtype).itemsize))
            values.append(_array(context, builder, _numba_type(each), _word(builder, view, 0), [length]))
        failed, value = run_kernel(context, builder, values, types.float64)
        with builder.if_else(failed, likely=False) as (out_of_bounds, otherwise):
            with out_of_bounds:
                call(bad_argument, status)
            with otherwise:
                builder.store(call(new_float, I64, value), answer)
    return builder.load(answer)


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
    if isinstance(kind, Buffer):
        return _numba_type((kind.dtype, 1))
    if isinstance(kind[0], str):
        return KernelArray(numba.from_dtype(np.dtype(kind[0])), kind[1])
    return types.BaseTuple.from_types([_numba_type(each) for each in kind[1]], kind[0])


def _word(builder: Any, words: Any, index: int) -> Any:
    return builder.load(builder.gep(words, [I64(index)]))


def _unpack(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    """The reverse of `kernels.flatten`, for one argument."""
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [_unpack(context, builder, each, words) for each in kind])
    if not isinstance(kind, types.Array):
        return builder.bitcast(next(words), context.get_value_type(kind))
    # In NumPy's ABI, the object's header is followed by a word each for the data, ndim and the shape.
    fields = builder.inttoptr(builder.add(next(words), I64(object.__basicsize__)), I64.as_pointer())
    lengths = builder.inttoptr(_word(builder, fields, 2), I64.as_pointer())
    shape = [_word(builder, lengths, axis) for axis in range(kind.ndim)]
    return _array(context, builder, kind, _word(builder, fields, 0), shape)


def _array(context: Any, builder: Any, kind: Any, address: Any, shape: list[Any]) -> Any:
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(address, array.data.type)
    strides = [I64(kind.dtype.bitwidth // 8 if kind.dtype != types.boolean else 1)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()
