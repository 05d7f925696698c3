"""Matrices whose size is part of their numba type, so that kernels read as matrix algebra.

A `Small` is a value held in vector registers. It has `@`, `+`, `-`, `.T` and scaling by a float,
and never allocates. A size is passed as a tuple of that length, which numba types by its length.
"""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    lower_builtin,
    lower_getattr,
    models,
    register_model,
    type_callable,
)
from numba.np.arrayobj import populate_array

Matrix = Any  # a `Small`, inside compiled code
Size = tuple[int, ...]
ONE: Size = (0,)

intrinsic: Any = extending.intrinsic  # Its annotations keep the typing context in the signature.
_FAST = ("contract", "reassoc", "nsz")


def sized(length: int) -> Size:
    return (0,) * length


class Small(types.Type):
    def __init__(self, rows: int, columns: int) -> None:
        self.rows, self.columns = rows, columns
        self.vector = ir.VectorType(ir.DoubleType(), rows * columns)
        super().__init__(f"Small({rows}, {columns})")

    def cells(self) -> list[tuple[int, int]]:
        return [(row, column) for row in range(self.rows) for column in range(self.columns)]


@register_model(Small)
class _SmallModel(models.PrimitiveModel):
    def __init__(self, manager: Any, small: Small) -> None:
        super().__init__(manager, small, small.vector)


def _gather(builder: Any, vector: Any, places: Iterable[int]) -> Any:
    chosen = list(places)
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(chosen)), chosen)
    return builder.shuffle_vector(vector, vector, mask)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    """Where `array[index]` starts, for a contiguous array and a tuple of leading indices."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    given = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in given]
    index += [context.get_constant(types.intp, 0)] * (array_type.ndim - len(index))
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, pointee.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any, rows: Any, columns: Any) -> Any:
    """The rows × columns values that start at `array[index]`."""
    small = Small(len(rows), len(columns))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, small.vector), align=8)

    return small(array, index, rows, columns), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, value.vector)
        builder.store(arguments[2], address, align=8)

    return types.void(array, index, value), generate


@intrinsic
def accumulate(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, value.vector)
        builder.store(builder.fadd(builder.load(address, align=8), arguments[2]), address, align=8)

    return types.void(array, index, value), generate


@intrinsic
def zeros(_: Any, rows: Any, columns: Any) -> Any:
    small = Small(len(rows), len(columns))
    return small(rows, columns), lambda *_: ir.Constant(small.vector, None)


@intrinsic
def inner(_: Any, left: Any, right: Any) -> Any:
    """The sum of the entries' products."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        double = ir.DoubleType()
        name = f"llvm.vector.reduce.fadd.v{left.vector.count}f64"
        total = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(double, [double, left.vector]), name
        )
        products = builder.fmul(*arguments, flags=_FAST)
        return builder.call(total, [double(0.0), products], fastmath=_FAST)

    return (types.float64(left, right), generate) if left == right else None


@intrinsic
def view(_: Any, flat: Any, index: Any, shape: Any) -> Any:
    """An array of this shape over the memory that starts at `flat[index]`."""
    array_type = types.Array(types.float64, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = _address(context, builder, signature, arguments, ir.DoubleType())
        return _array_at(context, builder, array_type, data, arguments[2])

    return array_type(flat, index, types.UniTuple(types.intp, len(shape))), generate


@intrinsic
def on_stack(_: Any, shape: Any) -> Any:
    """An uninitialised array that lasts until the calling function returns. Not for loops."""
    array_type = types.Array(types.float64, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        count = context.get_constant(types.intp, 1)
        for length in cgutils.unpack_tuple(builder, arguments[0]):
            count = builder.mul(count, length)
        data = builder.alloca(ir.DoubleType(), size=count)
        return _array_at(context, builder, array_type, data, arguments[0])

    return array_type(types.UniTuple(types.intp, len(shape))), generate


def _array_at(context: Any, builder: Any, array_type: Any, data: Any, shape: Any) -> Any:
    lengths = cgutils.unpack_tuple(builder, shape)
    itemsize = context.get_constant(types.intp, np.dtype(float).itemsize)
    strides = [itemsize]
    for length in lengths[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(array_type)(context, builder)
    populate_array(array, data, lengths, strides, itemsize, meminfo=None)
    return array._getvalue()


@type_callable(operator.add)
@type_callable(operator.sub)
@type_callable(operator.iadd)
def _type_sum(_: Any) -> Any:
    return lambda left, right: left if isinstance(left, Small) and left == right else None


@lower_builtin(operator.add, Small, Small)
@lower_builtin(operator.iadd, Small, Small)
def _add(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.fadd(*arguments, flags=_FAST)


@lower_builtin(operator.sub, Small, Small)
def _subtract(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.fsub(*arguments, flags=_FAST)


@type_callable(operator.mul)
def _type_scaling(_: Any) -> Any:
    return lambda left, right: right if left == types.float64 and isinstance(right, Small) else None


@lower_builtin(operator.mul, types.float64, Small)
def _scale(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector = signature.return_type.vector
    first = builder.insert_element(ir.Constant(vector, None), arguments[0], ir.IntType(32)(0))
    return builder.fmul(_gather(builder, first, [0] * vector.count), arguments[1], flags=_FAST)


@type_callable(operator.matmul)
def _type_product(_: Any) -> Any:
    def typer(left: Any, right: Any) -> Small | None:
        fits = isinstance(left, Small) and isinstance(right, Small) and left.columns == right.rows
        return Small(left.rows, right.columns) if fits else None

    return typer


@lower_builtin(operator.matmul, Small, Small)
def _multiply(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (left, right), cells = signature.args, signature.return_type.cells()
    total = ir.Constant(signature.return_type.vector, None)
    for k in range(left.columns):
        column = _gather(builder, arguments[0], (r * left.columns + k for r, _ in cells))
        row = _gather(builder, arguments[1], (k * right.columns + c for _, c in cells))
        total = builder.fadd(total, builder.fmul(column, row, flags=_FAST), flags=_FAST)
    return total


@infer_getattr
class _SmallAttributes(AttributeTemplate):
    key = Small

    def resolve_T(self, small: Small) -> Small:
        return Small(small.columns, small.rows)


@lower_getattr(Small, "T")
def _transpose(context: Any, builder: Any, small: Small, value: Any) -> Any:
    cells = Small(small.columns, small.rows).cells()
    return _gather(builder, value, (c * small.columns + r for r, c in cells))
