"""Machine-level operations that Numba has no spelling for. Addresses are plain integers."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # its annotations count the typing context as an argument
WORD, INT = ir.IntType(64), ir.IntType(32)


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
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(WORD, [WORD]), name.literal_value)
        return builder.ptrtoint(function, WORD)

    return types.int64(name), generate


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest bit that is set."""
    return word(word), lambda _, builder, __, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic
def call_fortran(_: Any, function: Any, arguments: Any) -> Any:
    """Call the routine at the address `function` with a tuple of arguments, each by reference.

    An integer, which may be a letter's code, becomes a C int. A matrix becomes its data, and its rows' stride.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def reference(value: Any) -> Any:
            return cgutils.alloca_once_value(builder, builder.trunc(value, INT) if value.type == WORD else value)

        pointers = []
        for kind, value in zip(arguments, cgutils.unpack_tuple(builder, args[1]), strict=True):
            if isinstance(kind, types.Array):
                matrix = context.make_array(kind)(context, builder, value)
                stride = builder.sdiv(builder.extract_value(matrix.strides, 0), matrix.itemsize)
                pointers += [matrix.data, reference(stride)]
            else:
                pointers.append(reference(value))
        routine = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(builder.inttoptr(args[0], routine.as_pointer()), pointers)
        return context.get_dummy_value()

    return types.void(types.int64, arguments), generate
