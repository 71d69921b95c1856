"""Vectors for numba kernels, which LLVM keeps in the registers of whatever CPU it compiles for.

numba vectorises only a simple inner loop, and such a loop stores its sums after every step. With vectors as values,
a kernel keeps them in registers to its end. Vectors of floats take `+`, `-`, `*`, `/`, `max` and `math.sqrt`.
The first of two operands may be a number of the same type.
An index counts the elements of a C-contiguous array as if it were flat, and is not checked.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16  # in float32, one register of AVX-512, two of AVX2, or four of NEON
FUSED = ("contract",)  # lets a product and a sum be one instruction, and leaves NaN alone


class Vector(types.Type):
    """numba's type for `LANES` numbers of `dtype`."""

    def __init__(self, dtype: types.Number) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), LANES))


def _address(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
    """Of the element that the first two arguments name."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _in_every_lane(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, arguments: Any) -> ir.Value:
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The elements from `index` on."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, context.get_value_type(vector).as_pointer()), align=1)

    return vector(array, types.intp), emit


@intrinsic
def load_one(_: Any, array: Any, index: Any) -> Any:
    """The element at `index`, in every lane."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        value = builder.load(_address(context, builder, signature, arguments))
        return _in_every_lane(builder, value)

    return Vector(array.dtype)(array, types.intp), emit


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """A number in every lane."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return _in_every_lane(builder, arguments[0])

    return Vector(value)(value), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write the elements from `index` on."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, arguments[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, Vector(array.dtype)), emit


def _named_after(operation: Callable[..., Any]) -> Callable[[Any], Any]:
    """numba tells functions of one name apart by a counter, which restarts in each process that shares a cache."""

    def rename(function: Any) -> Any:
        function.__qualname__ += f"_{operation.__name__}"
        return function

    return rename


def _for_two_vectors(operation: Callable[..., Any], emit: Callable[..., ir.Value]) -> None:
    @intrinsic
    def instruction(_: Any, one: Any, other: Any) -> Any:
        return one(one, one), lambda context, builder, signature, arguments: emit(builder, *arguments)

    @_named_after(operation)
    def apply(one: Any, other: Any) -> Any:
        return instruction(one, other)

    @_named_after(operation)
    def apply_to_number(one: Any, other: Any) -> Any:
        return instruction(spread(one), other)

    @overload(operation)
    def choose(one: Any, other: Any) -> Any:
        if not isinstance(other, Vector):
            return None
        return apply if isinstance(one, Vector) else apply_to_number


def _for_one_vector(operation: Callable[..., Any], llvm_name: str) -> None:
    @intrinsic
    def instruction(_: Any, vector: Any) -> Any:
        name = f"llvm.{llvm_name}.v{LANES}f{vector.dtype.bitwidth}"
        return vector(vector), lambda context, builder, signature, values: _call(builder, name, values[0].type, values)

    @_named_after(operation)
    def apply(vector: Any) -> Any:
        return instruction(vector)

    @overload(operation)
    def choose(vector: Any) -> Any:
        return apply if isinstance(vector, Vector) else None


_for_two_vectors(operator.add, lambda builder, one, other: builder.fadd(one, other, flags=FUSED))
_for_two_vectors(operator.sub, lambda builder, one, other: builder.fsub(one, other, flags=FUSED))
_for_two_vectors(operator.mul, lambda builder, one, other: builder.fmul(one, other, flags=FUSED))
_for_two_vectors(operator.truediv, lambda builder, one, other: builder.fdiv(one, other))
# As in Python, `max` gives its first argument if either is NaN.
_for_two_vectors(max, lambda builder, one, other: builder.select(builder.fcmp_ordered(">", other, one), other, one))
_for_one_vector(math.sqrt, "sqrt")
