"""Functions of a float, or of each entry of a `Small`.

LLVM would take a vector's exp and log one entry at a time, so those are series here. They are
good to about 14 digits.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types

from hybrid_model_learning.inference.small import (
    DOUBLE,
    Small,
    broadcast,
    call_llvm,
    common_type,
    intrinsic,
)

Values = Any  # a float or a `Small`, inside compiled code

_FUSED = ("contract",)  # Any reordering would undo the range reductions.
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_EXP_SERIES = [1 / math.factorial(k) for k in range(12)]
_ATANH_SERIES = [2 / (2 * k + 1) for k in range(9)]


def _all(kind: Any, value: float) -> Any:
    return ir.Constant(kind, [value] * kind.count)


def _multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    return builder.fadd(builder.fmul(left, right, flags=_FUSED), addend, flags=_FUSED)


def _polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    total = _all(x.type, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = _multiply_add(builder, total, x, _all(x.type, coefficient))
    return total


def _vector_exp(builder: Any, x: Any) -> Any:
    """2ⁿ exp(x - n log 2), for |x| up to 700."""
    floats, integers = x.type, ir.VectorType(ir.IntType(64), x.type.count)
    n = call_llvm(builder, "rint", floats, [builder.fmul(x, _all(floats, 1 / math.log(2)))])
    rest = _multiply_add(builder, n, _all(floats, -math.log(2)), x)
    low_bits = builder.fadd(n, _all(floats, 2.0**_MANTISSA_BITS + _EXPONENT_BIAS), flags=_FUSED)
    power = builder.shl(builder.bitcast(low_bits, integers), _all(integers, _MANTISSA_BITS))
    return builder.fmul(_polynomial(builder, rest, _EXP_SERIES), builder.bitcast(power, floats))


def _vector_log(builder: Any, x: Any) -> Any:
    """n log 2 + 2 atanh((m - 1) / (m + 1)), for a positive x = 2ⁿ m."""
    floats, integers = x.type, ir.VectorType(ir.IntType(64), x.type.count)
    bits, shift = builder.bitcast(x, integers), _all(integers, _MANTISSA_BITS)
    least_m = _all(integers, int(np.float64(math.sqrt(0.5)).view(np.int64)))
    n = builder.ashr(builder.sub(bits, least_m), shift)
    m, one = builder.bitcast(builder.sub(bits, builder.shl(n, shift)), floats), _all(floats, 1.0)
    s = builder.fdiv(builder.fsub(m, one, flags=_FUSED), builder.fadd(m, one), flags=_FUSED)
    zero_or_nan = builder.fsub(x, x, flags=_FUSED)
    whole = _multiply_add(
        builder, builder.sitofp(n, floats), _all(floats, math.log(2)), zero_or_nan
    )
    return _multiply_add(builder, s, _polynomial(builder, builder.fmul(s, s), _ATANH_SERIES), whole)


def _of_either(name: str, of_vector: Callable[[Any, Any], Any], kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if isinstance(kind, Small):
            return of_vector(builder, arguments[0])
        return call_llvm(builder, name, DOUBLE, list(arguments))

    return kind(kind), generate


@intrinsic
def exp(_: Any, values: Any) -> Any:
    return _of_either("exp", _vector_exp, values)


@intrinsic
def log(_: Any, values: Any) -> Any:
    return _of_either("log", _vector_log, values)


@intrinsic
def where_above(_: Any, values: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """`then` where values > limit, and `otherwise` elsewhere, NaN included."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = broadcast(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered(">", *operands[:2]), *operands[2:])

    return common_type(values, limit, then, otherwise)(values, limit, then, otherwise), generate


@intrinsic
def largest(_: Any, values: Any) -> Any:
    """Of entries that hold no NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call_llvm(builder, "vector.reduce.fmax", DOUBLE, list(arguments), ("nnan", "nsz"))

    return types.float64(values), generate


@intrinsic
def summed(_: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = [DOUBLE(0.0), *arguments]
        return call_llvm(builder, "vector.reduce.fadd", DOUBLE, operands, ("reassoc", "nsz"))

    return types.float64(values), generate
