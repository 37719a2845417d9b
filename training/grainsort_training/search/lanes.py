"""A Numba type for 64 float32 values that are worked on as one.

Left to itself LLVM vectorises only innermost loops of a known shape, at half the width of AVX-512.
Handed a vector type, it splits it into whatever registers the host has (SSE, AVX, NEON), for any
number of features and neurons. `+ - * /` mix lanes with plain numbers.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 64  # Four AVX-512 registers: enough independent work to hide an instruction's latency.

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_Lanes = type("Lanes", (types.Type,), {"__module__": __name__, "__qualname__": "_Lanes"})
_LANES = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments as vectors, a plain number being repeated in every lane."""
    zeros = ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None)
    vectors = []
    for value, kind in zip(values, signature.args, strict=True):
        if kind != _LANES:
            number = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
            value = builder.shuffle_vector(first, first, zeros)
        vectors.append(value)
    return vectors


def _unary(emit: Any) -> Any:
    return intrinsic(lambda _, a: (_LANES(a), lambda c, b, s, v: emit(b, *_vectors(c, b, s, v))))


def _binary(emit: Any) -> Any:
    return intrinsic(
        lambda _, a, z: (_LANES(a, z), lambda c, b, s, v: emit(b, *_vectors(c, b, s, v)))
    )


def _define(operation: Any, instruction: str) -> None:
    # "contract" allows fused multiply-adds and nothing else: sums keep their order.
    apply = _binary(lambda b, x, y: getattr(b, instruction)(x, y, flags=["contract"]))
    overload(operation)(lambda x, y: (lambda x, y: apply(x, y)) if _LANES in (x, y) else None)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, arguments, fastmath=["reassoc"])


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")

spread = _unary(lambda b, x: x)
sqrt = _unary(lambda b, x: _call(b, "sqrt", _VECTOR, x))
least = _binary(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
most = _binary(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
above = _binary(lambda b, x, y: b.uitofp(b.fcmp_ordered(">", x, y), _VECTOR))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(builder.bitcast(start, _VECTOR.as_pointer()), [values[1]])


def _load(_: Any, array: Any, row: Any) -> Any:
    """Row `row` of a C-contiguous float32 array taken as (rows, WIDTH). Bounds are not checked."""
    return _LANES(array, types.intp), lambda c, b, s, v: b.load(_address(c, b, s, v), align=4)


def _store(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, _LANES), emit


def _total(_: Any, lanes: Any) -> Any:
    zero = ir.FloatType()(0)
    return types.float32(_LANES), lambda c, b, s, v: _call(
        b, "vector.reduce.fadd", zero.type, zero, *v
    )


load, store, total = intrinsic(_load), intrinsic(_store), intrinsic(_total)
