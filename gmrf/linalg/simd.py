"""The sparse product's two inner loops in explicit vector instructions, which LLVM does not find by itself.

`entries` is (indices, values, remainders), and must be readable for a little past the `span` of a row.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gmrf.linalg.intrinsics import WORD, intrinsic

INDEX = ir.IntType(32)
PAIR = types.UniTuple(types.int64, 2)
PREFETCH_DISTANCE = 16
ENTRIES_AT_ONCE = 8


@intrinsic(prefer_literal=True)
def combine_rows(_: Any, width: Any, entries: Any, span: Any, dense: Any, out: Any, place: Any) -> Any:
    """With (i, j) = `place`: out[i, j:j+width] = Σ value[p] · dense[index[p], j:j+width] for p in `span`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        code = _Row(context, builder, width.literal_value, (entries, args[1]), args[2], (dense, args[3]))
        row, column = cgutils.unpack_tuple(builder, args[5])
        stride = builder.extract_value(code.dense.shape, 1)

        def tile(array: Any, row: Any) -> Any:
            start = builder.gep(array.data, [builder.add(builder.mul(row, stride), column)])
            return builder.bitcast(start, code.vector.as_pointer())

        with cgutils.for_range(builder, code.stop, start=code.start) as loop:
            code.prefetch(tile(code.dense, code.index(loop.index, PREFETCH_DISTANCE)))
            value = builder.extract_element(code.values(loop.index, 1), INDEX(0))
            neighbour = builder.load(tile(code.dense, code.index(loop.index)), align=1)
            code.accumulate(builder.fmul(code.spread(value), neighbour, flags=["contract"]))
        builder.store(builder.load(code.total), tile(context.make_array(out)(context, builder, args[4]), row), align=1)

    return types.void(width, entries, PAIR, dense, out, PAIR), generate


@intrinsic
def row_dot(_: Any, entries: Any, span: Any, column: Any) -> Any:
    """Σ value[p] · column[index[p]] for p in `span`.

    Entries are taken several at once and the excess is masked, so short rows have no branch to mispredict.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        code = _Row(context, builder, ENTRIES_AT_ONCE, (entries, args[0]), args[1], (column, args[2]))
        lanes, zeros = range(ENTRIES_AT_ONCE), code.vector(None)
        with cgutils.for_range_slice(builder, code.start, code.stop, WORD(ENTRIES_AT_ONCE)) as (position, _):
            gathered = zeros
            for lane in lanes:
                cell = builder.load(builder.gep(code.dense.data, [code.index(position, lane)]))
                gathered = builder.insert_element(gathered, cell, INDEX(lane))
            left = code.spread(builder.trunc(builder.sub(code.stop, position), INDEX))
            is_in_row = builder.icmp_signed("<", left.type(list(lanes)), left)
            code.accumulate(builder.select(is_in_row, builder.fmul(code.values(position, len(lanes)), gathered), zeros))
        total = builder.load(code.total)
        for shift in (4, 2, 1):
            turned = ir.VectorType(INDEX, len(lanes))([lane ^ shift for lane in lanes])
            total = builder.fadd(total, builder.shuffle_vector(total, total, turned))
        return builder.extract_element(total, INDEX(0))

    return column.dtype(entries, PAIR, column), generate


class _Row:
    """Emits the instructions that both loops need. Arrays come as (Numba type, value)."""

    def __init__(self, context: Any, builder: Any, lanes: int, entries: Any, span: Any, dense: Any) -> None:
        self._builder = builder
        self._indices, self._values, self._remainders = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(entries[0], cgutils.unpack_tuple(builder, entries[1]), strict=True)
        )
        self.start, self.stop = cgutils.unpack_tuple(builder, span)
        self.dense = context.make_array(dense[0])(context, builder, dense[1])
        self.vector = ir.VectorType(context.get_value_type(dense[0].dtype), lanes)
        self.total = cgutils.alloca_once_value(builder, self.vector(None))

    def index(self, position: Any, ahead: int = 0) -> Any:
        address = self._builder.gep(self._indices, [self._builder.add(position, WORD(ahead))])
        return self._builder.zext(self._builder.load(address), WORD)

    def values(self, position: Any, count: int) -> Any:
        """A vector of `count` entries of the matrix, in the precision of the dense argument."""
        builder, singles = self._builder, ir.VectorType(ir.FloatType(), count)

        def load(array: Any) -> Any:
            return builder.load(builder.bitcast(builder.gep(array, [position]), singles.as_pointer()), align=1)

        if self.vector.element == singles.element:
            return load(self._values)
        doubles = ir.VectorType(self.vector.element, count)
        return builder.fadd(builder.fpext(load(self._values), doubles), builder.fpext(load(self._remainders), doubles))

    def spread(self, scalar: Any) -> Any:
        first = self._builder.insert_element(ir.VectorType(scalar.type, self.vector.count)(None), scalar, INDEX(0))
        return self._builder.shuffle_vector(first, first, ir.VectorType(INDEX, self.vector.count)(None))

    def accumulate(self, term: Any) -> None:
        self._builder.store(self._builder.fadd(self._builder.load(self.total), term, flags=["contract"]), self.total)

    def prefetch(self, address: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INDEX, INDEX, INDEX])
        function = cgutils.get_or_insert_function(self._builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, is_data = INDEX(0), INDEX(3), INDEX(1)
        self._builder.call(
            function, [self._builder.bitcast(address, cgutils.voidptr_t), for_reading, keep_close, is_data]
        )
