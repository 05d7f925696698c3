"""Matrices whose size is part of their numba type, so that kernels read as matrix algebra.

A `Small` is a value held in vector registers. It has `@` and `.T`, and `+`, `-`, `*` and `/` entry
by entry, also with a number. It never allocates. A size is a constant integer, or is passed as a
tuple of that length, which numba types by its length.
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
DOUBLE = ir.DoubleType()
FAST = ("contract", "reassoc", "nsz")
_CACHE_LINE = 64


def sized(length: int) -> Size:
    return (0,) * length


class Small(types.Type):
    def __init__(self, rows: int, columns: int) -> None:
        self.rows, self.columns = rows, columns
        self.vector = ir.VectorType(DOUBLE, rows * columns)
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


def call_llvm(builder: Any, name: str, result: Any, values: list[Any], flags: Any = ()) -> Any:
    """Calls the LLVM intrinsic that is overloaded for the last value's type."""
    kinds = [value.type for value in values]
    suffix = f"v{kinds[-1].count}f64" if isinstance(kinds[-1], ir.VectorType) else "f64"
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(result, kinds), f"llvm.{name}.{suffix}"
    )
    return builder.call(function, values, fastmath=flags)


def common_type(*kinds: Any) -> Any:
    """The type of an entry-by-entry result, or None if the operands do not suit each other."""
    smalls = {kind for kind in kinds if not isinstance(kind, types.Float | types.Integer)}
    if not smalls:
        return types.float64
    return smalls.pop() if len(smalls) == 1 and isinstance(min(smalls), Small) else None


def broadcast(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments, each as a value of the result's type."""

    def spread(value: Any, kind: Any) -> Any:
        if isinstance(kind, Small):
            return value
        value = context.cast(builder, value, kind, types.float64)
        if not isinstance(signature.return_type, Small):
            return value
        single = ir.Constant(ir.VectorType(DOUBLE, 1), None)
        single = builder.insert_element(single, value, ir.IntType(32)(0))
        return _gather(builder, single, [0] * signature.return_type.vector.count)

    return list(map(spread, arguments, signature.args))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    """Where `array[index]` starts, for a contiguous array and a tuple of leading indices."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    given = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in given]
    index += [context.get_constant(types.intp, 0)] * (array_type.ndim - len(index))
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, pointee.as_pointer())


def _of_size(rows: Any, columns: Any) -> Small:
    return Small(*(getattr(size, "literal_value", 0) or len(size) for size in (rows, columns)))


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, rows: Any, columns: Any) -> Any:
    """The rows × columns values that start at `array[index]`."""
    small = _of_size(rows, columns)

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


@intrinsic(prefer_literal=True)
def zeros(_: Any, rows: Any, columns: Any) -> Any:
    small = _of_size(rows, columns)
    return small(rows, columns), lambda *_: ir.Constant(small.vector, None)


@intrinsic
def inner(_: Any, left: Any, right: Any) -> Any:
    """The sum of the entries' products."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        products = builder.fmul(*arguments, flags=FAST)
        return call_llvm(builder, "vector.reduce.fadd", DOUBLE, [DOUBLE(0.0), products], FAST)

    return (types.float64(left, right), generate) if left == right else None


@intrinsic
def view(_: Any, flat: Any, index: Any, shape: Any) -> Any:
    """An array of this shape over the memory that starts at `flat[index]`."""
    array_type = types.Array(types.float64, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = _address(context, builder, signature, arguments, DOUBLE)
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
        data = builder.alloca(DOUBLE, size=count)
        data.align = _CACHE_LINE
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


def _define_entrywise(instruction: str, *operators: Any) -> None:
    def typer(left: Any, right: Any) -> Small | None:
        result = common_type(left, right)
        return result if isinstance(result, Small) else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = broadcast(context, builder, signature, arguments)
        return getattr(builder, instruction)(*operands, flags=FAST)

    for each in operators:
        type_callable(each)(lambda _: typer)
        for kinds in ((Small, Small), (Small, types.Number), (types.Number, Small)):
            lower_builtin(each, *kinds)(generate)


_define_entrywise("fadd", operator.add, operator.iadd)
_define_entrywise("fsub", operator.sub, operator.isub)
_define_entrywise("fmul", operator.mul, operator.imul)
_define_entrywise("fdiv", operator.truediv)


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
        total = builder.fadd(total, builder.fmul(column, row, flags=FAST), flags=FAST)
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
