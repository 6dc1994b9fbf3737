"""Teach numba what kernels are made of: their arrays, their helpers and the primitives."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    lower_builtin,
    models,
    overload,
    overload_method,
    register_jitable,
    register_model,
    type_callable,
)

from . import primitives
from .kernels import CHECKED

# No reference counts and no exceptions, so that the code needs nothing of numba's at run time.
OPTIONS = {
    "forceinline": True,
    "_nrt": False,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
_method_names: set[str] = set()
_I8, _I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


class KernelArray(types.Array):  # type: ignore[misc]
    """An array whose indexes never count from the end. Testing for that doubles the work of a tight loop."""

    def __init__(self, dtype: Any, ndim: int) -> None:
        super().__init__(dtype, ndim, "C", name=f"kernel_array({dtype}, {ndim})")


register_model(KernelArray)(models.ArrayModel)


def _element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, arguments[0])
    if isinstance(index_kind, types.BaseTuple):
        pairs = zip(cgutils.unpack_tuple(builder, arguments[1]), index_kind, strict=True)
        indexes = [context.cast(builder, *pair, types.int64) for pair in pairs]
    else:
        indexes = [context.cast(builder, arguments[1], index_kind, types.int64)]
    return cgutils.get_item_pointer(context, builder, kind, array, indexes, wraparound=False, boundscheck=CHECKED)


def _get_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.unpack_value(builder, signature.args[0].dtype, _element(context, builder, signature, arguments))


def _set_item(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    dtype = signature.args[0].dtype
    value = context.cast(builder, arguments[2], signature.args[2], dtype)
    context.pack_value(builder, dtype, value, _element(context, builder, signature, arguments))


for _index in (types.Integer, types.BaseTuple):
    lower_builtin(operator.getitem, KernelArray, _index)(_get_item)
    lower_builtin(operator.setitem, KernelArray, _index, types.Any)(_set_item)


@functools.cache
def register_helper(function: Callable[..., Any]) -> None:
    """Make a helper callable from kernels, as a function or as a method of its named tuple."""
    if "." not in function.__qualname__:
        register_jitable(**OPTIONS)(function)
        return
    if function.__name__ in _method_names:  # numba resolves a method by its name alone.
        return
    _method_names.add(function.__name__)

    @functools.wraps(function)
    def choose(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, function.__name__)

    overload_method(types.BaseNamedTuple, function.__name__, jit_options=OPTIONS, strict=False)(choose)


def _primitive(function: Callable[..., Any], typer: Callable[..., Any]) -> Callable[[Callable[..., Any]], None]:
    """Lower a function of primitives.py. The emitter gets its integer arguments as int64."""

    def register(emit: Callable[..., Any]) -> None:
        type_callable(function)(lambda _: typer)

        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value)
                if isinstance(kind, types.Array)
                else context.cast(builder, value, kind, types.int64)
                for kind, value in zip(signature.args, arguments, strict=True)
            ]
            result = emit(context, builder, *values)
            return context.get_dummy_value() if result is None else result

        lower_builtin(function, types.VarArg(types.Any))(lower)

    return register


def _address(context: Any, builder: Any, array: Any, index: Any, kind: Any, count: Any) -> Any:
    """A pointer to `kind`, which covers `count` elements of the array."""
    if CHECKED:
        with builder.if_then(builder.icmp_signed("!=", count, I64(0))):
            for element in (index, builder.add(index, builder.sub(count, I64(1)))):
                cgutils.do_boundscheck(context, builder, element, array.nitems)
    return builder.bitcast(builder.gep(array.data, [index]), kind.as_pointer())


@_primitive(primitives.prefetch, lambda array, index: types.none)
def _prefetch(context: Any, builder: Any, array: Any, index: Any) -> None:
    address = builder.bitcast(builder.gep(array.data, [index]), _I8.as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    read, keep_in_all_caches, data = _I32(0), _I32(3), _I32(1)
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, read, keep_in_all_caches, data])


@_primitive(primitives.raw_load8, lambda data, index: types.int64)
def _raw_load8(context: Any, builder: Any, data: Any, index: Any) -> Any:
    return builder.load(_address(context, builder, data, index, I64, I64(8)), align=1)


@_primitive(primitives.store8, lambda data, index, value: types.none)
def _store8(context: Any, builder: Any, data: Any, index: Any, value: Any) -> None:
    builder.store(value, _address(context, builder, data, index, I64, I64(8)), align=1)


def _repeated(builder: Any, vector: Any, value: Any) -> Any:
    first = builder.insert_element(vector(None), builder.trunc(value, vector.element), _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, vector.count)(None))


@_primitive(primitives.bytes_between, lambda data, index, low, high: types.int64)
def _bytes_between(context: Any, builder: Any, data: Any, index: Any, low: Any, high: Any) -> Any:
    vector = ir.VectorType(_I8, 64)
    window = builder.load(_address(context, builder, data, index, vector, I64(64)), align=1)
    excess = builder.sub(window, _repeated(builder, vector, low))
    return builder.bitcast(builder.icmp_unsigned("<=", excess, _repeated(builder, vector, builder.sub(high, low))), I64)


@_primitive(primitives.ints_within, lambda values, index, count, low, size: types.int64)
def _ints_within(context: Any, builder: Any, values: Any, index: Any, count: Any, low: Any, size: Any) -> Any:
    vector = ir.VectorType(_I32, 16)
    wanted = builder.icmp_unsigned("<", vector(list(range(16))), _repeated(builder, vector, count))
    address = _address(context, builder, values, index, vector, count)
    kind = ir.FunctionType(vector, [address.type, _I32, wanted.type, vector])
    load = cgutils.get_or_insert_function(builder.module, kind, "llvm.masked.load.v16i32.p0")
    excess = builder.sub(builder.call(load, [address, _I32(4), wanted, vector(None)]), _repeated(builder, vector, low))
    inside = builder.and_(wanted, builder.icmp_unsigned("<", excess, _repeated(builder, vector, size)))
    return builder.zext(builder.bitcast(inside, ir.IntType(16)), I64)


@_primitive(primitives.trailing_zeros, lambda value: types.int64)
def _trailing_zeros(context: Any, builder: Any, value: Any) -> Any:
    return builder.cttz(value, cgutils.false_bit)


@_primitive(primitives.bit_length, lambda value: types.int64)
def _bit_length(context: Any, builder: Any, value: Any) -> Any:
    return builder.sub(I64(64), builder.ctlz(value, cgutils.false_bit))


def _dispatch(function: Callable[..., Any], on_array: Callable[..., Any]) -> None:
    """Compile `function(column, index)` as `on_array`, or as the column's method of the same name."""

    def choose(column: Any, index: Any) -> Any:
        return on_array if isinstance(column, types.Array) else getattr(column.instance_class, function.__name__)

    overload(function, jit_options=OPTIONS, strict=False)(choose)


_dispatch(primitives.at, lambda column, index: column[index])
_dispatch(primitives.prefetch_at, lambda column, index: primitives.prefetch(column, index))
