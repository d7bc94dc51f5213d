"""The search's inner step, written as LLVM instructions so that it advances a vector of boards at once.

A board is four 32-bit masks over the columns of its next row: those attacked from above, along each of
the two diagonals, and those still to try. Boards lie in one array, the same mask of neighbouring boards
side by side and the four masks `FIELD` apart. The step has no branch: it stores every lane, those worth
keeping first, and moves the end of the list only past them.
"""

# mypy: disable-error-code="no-untyped-call"

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

BATCH = 256
"""Boards advanced in one pass: enough to hide the pass's branches, few enough for the first-level cache."""

FIELD = 2 * BATCH + 16
"""Room for a batch that is not quite full, the children of another, and one vector's overshoot."""

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx2" in _FEATURES else 1
"""Boards per instruction on the processor that numba compiles for."""

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_I32, LANES)
_ZERO = _VECTOR([0] * LANES)


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    """Calls an LLVM intrinsic whose result has the type of its first argument."""
    kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _splat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_ZERO, builder.trunc(number, _I32), _I32(0))
    return builder.shuffle_vector(first, first, _ZERO)


def _packer(builder: Any, keep: Any, keep_bits: Any) -> Callable[[Any], Any]:
    """A function that moves the lanes marked in `keep` to the front of a vector."""
    if LANES == 16:  # In a register: compressing straight to memory is microcoded on some processors.
        return lambda vector: _call(builder, "llvm.x86.avx512.mask.compress.v16i32", vector, vector, keep)
    if LANES == 8:
        orders = [_VECTOR(sorted(range(8), key=lambda lane: ~bits >> lane & 1)) for bits in range(256)]
        table = builder.module.globals.get("lane_orders") or cgutils.global_constant(
            builder.module, "lane_orders", ir.ArrayType(_VECTOR, 256)(orders)
        )
        order = builder.load(builder.gep(table, [_I64(0), keep_bits]))
        return lambda vector: _call(builder, "llvm.x86.avx2.permd", vector, order)
    return lambda vector: vector


def _address(builder: Any, data: Any, index: Any, field: int) -> Any:
    return builder.bitcast(builder.gep(data, [builder.add(index, _I64(field * FIELD))]), _VECTOR.as_pointer())


def _append(builder: Any, data: Any, end: Any, masks: list[Any]) -> Any:
    """Stores at `end` the boards that have a column left to try, and returns the new end."""
    keep = builder.icmp_unsigned("!=", masks[-1], _ZERO)
    keep_bits = builder.zext(builder.bitcast(keep, ir.IntType(LANES)), _I64)
    pack = _packer(builder, keep, keep_bits)
    for field, mask in enumerate(masks):
        builder.store(pack(mask), _address(builder, data, end, field), align=4)
    return builder.add(end, builder.ctpop(keep_bits))


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    boards, start, stop, parents_end, children_end, gap, allowed = arguments
    data = context.make_array(signature.args[0])(context, builder, boards).data
    down, left, right, untried = (builder.load(_address(builder, data, start, f), align=4) for f in range(4))
    if LANES > 1:
        real = builder.icmp_signed(
            "<", _VECTOR(list(range(LANES))), _splat(builder, builder.sub(stop, start))
        )
        untried = builder.select(real, untried, _ZERO)

    queen = builder.and_(untried, builder.sub(_ZERO, untried))
    parents_end = _append(builder, data, parents_end, [down, left, right, builder.xor(untried, queen)])

    down = builder.or_(down, queen)
    left = builder.shl(builder.or_(left, queen), _splat(builder, gap))
    right = builder.lshr(builder.or_(right, queen), _splat(builder, gap))
    untried = builder.and_(
        _splat(builder, allowed), builder.not_(builder.or_(down, builder.or_(left, right)))
    )
    if LANES > 1:
        untried = builder.select(real, untried, _ZERO)
    children_end = _append(builder, data, children_end, [down, left, right, untried])
    return context.make_tuple(builder, signature.return_type, [parents_end, children_end])


def _advance(
    _: Any, boards: Any, start: Any, stop: Any, parents_end: Any, children_end: Any, gap: Any, allowed: Any
) -> Any:
    """Puts one more queen on each of up to `LANES` boards in `boards[start:stop]`.

    Boards with columns left to try go to `parents_end`, which must not be past `start`. The new boards,
    whose next row is `gap` further down and limited to `allowed`, go to `children_end` unless that row
    is fully attacked. Returns both new ends.
    """
    return types.UniTuple(types.int64, 2)(boards, *[types.int64] * 6), _generate


advance: Callable[..., tuple[int, int]] = intrinsic(_advance)
