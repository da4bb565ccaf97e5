"""Machine-level operations that Numba has no spelling for. Addresses are plain integers."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # its annotations count the typing context as an argument
WORD = ir.IntType(64)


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
