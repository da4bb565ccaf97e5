"""Machine-level operations for the CPU kernels, which Numba has no spelling for. Addresses are integers."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # its annotations count the typing context as an argument
WORD, INDEX = ir.IntType(64), ir.IntType(32)


@intrinsic
def pointer(_: Any, address: Any) -> Any:
    """An address as something that `numba.carray` accepts."""
    return types.voidptr(address), lambda _, builder, __, args: builder.inttoptr(args[0], cgutils.voidptr_t)


@intrinsic
def fetch_add(_: Any, words: Any, position: Any, amount: Any) -> Any:
    """Atomically add to `words[position]`, and return what it held before."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        data = context.make_array(words)(context, builder, args[0]).data
        return builder.atomic_rmw("add", builder.gep(data, [args[1]]), args[2], "acq_rel")

    return types.int64(words, types.int64, types.int64), generate


@intrinsic
def call(_: Any, function: Any, argument: Any) -> Any:
    """Call the C function of one word at the address `function`."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.call(builder.inttoptr(args[0], ir.FunctionType(WORD, [WORD]).as_pointer()), args[1:])

    return types.int64(types.int64, types.int64), generate


@intrinsic(prefer_literal=True)
def address_of(_: Any, name: Any) -> Any:
    """The address of a named C function. It is looked up on loading, so the caller can be cached."""

    def generate(_: Any, builder: Any, __: Any, ___: Any) -> Any:
        function = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(WORD, [WORD]), name.literal_value
        )
        return builder.ptrtoint(function, WORD)

    return types.int64(name), generate


PREFETCH_DISTANCE = 16


@intrinsic(prefer_literal=True)
def combine_rows(_: Any, width: Any, entries: Any, span: Any, dense: Any, out: Any, place: Any) -> Any:
    """With (i, j) = `place`: out[i, j:j+width] = Σ value[p] · dense[index[p], j:j+width] for p in `span`.

    The sum stays in one vector register, which LLVM does not manage for the same loop written in Python.
    `entries` is (indices, values, remainders), readable for PREFETCH_DISTANCE places past the span.
    """
    lanes = width.literal_value

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def data(kind: Any, array: Any) -> Any:
            return context.make_array(kind)(context, builder, array).data

        scalar = context.get_value_type(dense.dtype)
        vector = ir.VectorType(scalar, lanes)
        indices, values, remainders = map(data, entries, cgutils.unpack_tuple(builder, args[1]))
        start, stop = cgutils.unpack_tuple(builder, args[2])
        row, column = cgutils.unpack_tuple(builder, args[5])
        stride = builder.extract_value(context.make_array(dense)(context, builder, args[3]).shape, 1)
        source, target = data(dense, args[3]), data(out, args[4])

        def at(array: Any, position: Any) -> Any:
            return builder.load(builder.gep(array, [position]))

        def tile(matrix: Any, row: Any) -> Any:
            offset = row if lanes == 1 else builder.add(builder.mul(row, stride), column)
            return builder.bitcast(builder.gep(matrix, [offset]), vector.as_pointer())

        def neighbour(position: Any) -> Any:
            return tile(source, builder.zext(at(indices, position), WORD))

        total = cgutils.alloca_once_value(builder, ir.Constant(vector, None))
        with cgutils.for_range(builder, stop, start=start) as loop:
            if lanes >= 4:
                _prefetch(builder, neighbour(builder.add(loop.index, WORD(PREFETCH_DISTANCE))))
            value = at(values, loop.index)
            if dense.dtype == types.float64:
                value = builder.fadd(*(builder.fpext(v, scalar) for v in (value, at(remainders, loop.index))))
            first_lane = builder.insert_element(ir.Constant(vector, None), value, INDEX(0))
            spread = builder.shuffle_vector(first_lane, first_lane, ir.VectorType(INDEX, lanes)(None))
            term = builder.fmul(spread, builder.load(neighbour(loop.index), align=1), flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        builder.store(builder.load(total), tile(target, row), align=1)

    pair = types.UniTuple(types.int64, 2)
    return types.void(width, entries, pair, dense, out, pair), generate


def _prefetch(builder: Any, address: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INDEX, INDEX, INDEX])
    prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for_reading, keep_close, is_data = INDEX(0), INDEX(3), INDEX(1)
    builder.call(prefetch, [builder.bitcast(address, cgutils.voidptr_t), for_reading, keep_close, is_data])
