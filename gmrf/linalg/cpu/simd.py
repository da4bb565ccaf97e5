"""The sparse product's inner loops in explicit vector instructions, which LLVM does not find by itself.

`entries` is (indices, values, remainders), and must be readable for a little past a `span` of positions.
A tile is `count` vectors of `lanes` cells, from some column on. Vectors that would pass the end of a row move
back and overlap, so that a few tiles serve every width.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gmrf.linalg.cpu.intrinsics import WORD, intrinsic

INDEX = ir.IntType(32)
PAIR = types.UniTuple(types.int64, 2)
PREFETCH_DISTANCE = 32
STREAM_DISTANCE = 512
ENTRIES_AT_ONCE = 8
CACHE_LINE = 64


@intrinsic(prefer_literal=True)
def combine_rows(_: Any, lanes: Any, count: Any, entries: Any, span: Any, dense: Any, out: Any, place: Any) -> Any:
    """With (i, j) = `place`, on the tile from column j: out[i] = Σ value[p] · dense[index[p]] for p in `span`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        code = _Loop(context, builder, lanes.literal_value, *list(zip(signature.args, args, strict=True))[2:5])
        row, column = cgutils.unpack_tuple(builder, args[6])
        tile = code.tile(count.literal_value, column)
        totals = [cgutils.alloca_once_value(builder, code.vector(None)) for _ in tile]
        code.prefetch_entries(code.start)
        with cgutils.for_range(builder, code.stop, start=code.start) as loop:
            if lanes.literal_value >= 8:  # narrow rows are either close by or multiplied in strips
                code.prefetch(code.dense, code.indices, loop.index, tile)
            code.add_entry(loop.index, tile, totals)
        for total, target in zip(totals, code.vectors(code.array(out, args[5]), row, tile), strict=True):
            builder.store(builder.load(total), target, align=1)

    return types.void(lanes, count, entries, PAIR, dense, out, PAIR), generate


@intrinsic(prefer_literal=True)
def scatter_rows(
    _: Any, lanes: Any, count: Any, entries: Any, span: Any, dense: Any, out: Any, owners: Any, column: Any
) -> Any:
    """On the tile from `column`: out[owner[p]] += value[p] · dense[index[p]] for p in `span`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        code = _Loop(context, builder, lanes.literal_value, *list(zip(signature.args, args, strict=True))[2:5])
        result, rows = code.array(out, args[5]), code.array(owners, args[6]).data
        tile = code.tile(count.literal_value, args[7])
        # Where a load may not pass a store to an unknown address, it pays to find several addresses at once.
        at_once = max(1, ENTRIES_AT_ONCE // len(tile))
        middle = builder.sub(code.stop, builder.srem(builder.sub(code.stop, code.start), WORD(at_once)))
        for start, stop, step in [(code.start, middle, at_once), (middle, code.stop, 1)]:
            with cgutils.for_range_slice(builder, start, stop, WORD(step)) as (first, _):
                code.prefetch_entries(first)
                positions = [builder.add(first, WORD(place)) for place in range(step)]
                targets = [code.vectors(result, code.word(rows, position), tile) for position in positions]
                for position, totals in zip(positions, targets, strict=True):
                    code.prefetch(result, rows, position, tile)
                    code.prefetch(code.dense, code.indices, position, tile)
                    code.add_entry(position, tile, totals)

    return types.void(lanes, count, entries, PAIR, dense, out, owners, types.int64), generate


@intrinsic
def row_dot(_: Any, entries: Any, span: Any, column: Any) -> Any:
    """Σ value[p] · column[index[p]] for p in `span`.

    Entries are taken several at once and the excess is masked, so short rows have no branch to mispredict.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        code = _Loop(context, builder, ENTRIES_AT_ONCE, *zip(signature.args, args, strict=True))
        lanes, zeros = range(ENTRIES_AT_ONCE), code.vector(None)
        totals = cgutils.alloca_once_value(builder, zeros)
        with cgutils.for_range_slice(builder, code.start, code.stop, WORD(ENTRIES_AT_ONCE)) as (position, _):
            code.prefetch_entries(position)
            gathered = zeros
            for lane in lanes:
                cell = builder.load(builder.gep(code.dense.data, [code.word(code.indices, position, lane)]))
                gathered = builder.insert_element(gathered, cell, INDEX(lane))
            left = code.spread(builder.trunc(builder.sub(code.stop, position), INDEX))
            is_in_row = builder.icmp_signed("<", left.type(list(lanes)), left)
            terms = builder.select(is_in_row, builder.fmul(code.values(position, len(lanes)), gathered), zeros)
            builder.store(builder.fadd(builder.load(totals), terms), totals)
        total = builder.load(totals)
        for shift in (4, 2, 1):
            turned = ir.VectorType(INDEX, len(lanes))([lane ^ shift for lane in lanes])
            total = builder.fadd(total, builder.shuffle_vector(total, total, turned))
        return builder.extract_element(total, INDEX(0))

    return column.dtype(entries, PAIR, column), generate


class _Loop:
    """Emits the instructions that the loops share. Its last three arguments come as (Numba type, value)."""

    def __init__(self, context: Any, builder: Any, lanes: int, entries: Any, span: Any, dense: Any) -> None:
        self._context, self._builder = context, builder
        self.indices, self._values, self._remainders = (
            self.array(kind, array).data
            for kind, array in zip(entries[0], cgutils.unpack_tuple(builder, entries[1]), strict=True)
        )
        self.start, self.stop = cgutils.unpack_tuple(builder, span[1])
        self.dense = self.array(*dense)
        self.vector = ir.VectorType(context.get_value_type(dense[0].dtype), lanes)
        self._width = builder.extract_value(self.dense.shape, 1)

    def array(self, kind: Any, value: Any) -> Any:
        return self._context.make_array(kind)(self._context, self._builder, value)

    def word(self, integers: Any, position: Any, ahead: int = 0) -> Any:
        address = self._builder.gep(integers, [self._builder.add(position, WORD(ahead))])
        return self._builder.zext(self._builder.load(address), WORD)

    def tile(self, count: int, column: Any) -> list[Any]:
        """The first column of each vector."""
        builder, lanes = self._builder, self.vector.count
        last = builder.sub(self._width, WORD(lanes))
        starts = (builder.add(column, WORD(place * lanes)) for place in range(count))
        return [builder.select(builder.icmp_signed("<", start, last), start, last) for start in starts]

    def vectors(self, array: Any, row: Any, tile: list[Any]) -> list[Any]:
        """The addresses of a tile in one row."""
        builder = self._builder
        first = builder.gep(array.data, [builder.mul(row, self._width)])
        return [builder.bitcast(builder.gep(first, [column]), self.vector.as_pointer()) for column in tile]

    def add_entry(self, position: Any, tile: list[Any], totals: list[Any]) -> None:
        """Add value · dense[index] to the vectors at `totals`. All are read first, since they may overlap."""
        builder = self._builder
        value = self.spread(builder.extract_element(self.values(position, 1), INDEX(0)))
        sums = []
        for total, source in zip(
            totals, self.vectors(self.dense, self.word(self.indices, position), tile), strict=True
        ):
            term = builder.fmul(value, builder.load(source, align=1), flags=["contract"])
            sums.append(builder.fadd(builder.load(total, align=1), term, flags=["contract"]))
        for total, vector in zip(totals, sums, strict=True):
            builder.store(vector, total, align=1)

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

    def prefetch(self, array: Any, rows: Any, position: Any, tile: list[Any]) -> None:
        """Ask for the tile of the row that a later entry will need. Single cells are not worth the asking."""
        in_a_line = CACHE_LINE // self._context.get_abi_sizeof(self.vector)
        wanted = tile[::in_a_line] + tile[-1:] * (len(tile) > 2) if self.vector.count > 1 else []
        for address in self.vectors(array, self.word(rows, position, PREFETCH_DISTANCE), wanted):
            self._ask_for(address)

    def prefetch_entries(self, position: Any) -> None:
        """Ask for later entries. They lie in order, yet among the other loads the processor asks for them too late."""
        is_double = self.vector.element != ir.FloatType()
        for array in [self.indices, self._values] + [self._remainders] * is_double:
            self._ask_for(self._builder.gep(array, [self._builder.add(position, WORD(STREAM_DISTANCE))]))

    def _ask_for(self, address: Any) -> None:
        """Start to fetch its cache line. An address past the end of an array does no harm."""
        builder = self._builder
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INDEX, INDEX, INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, is_data = INDEX(0), INDEX(3), INDEX(1)
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), for_reading, keep_close, is_data])
