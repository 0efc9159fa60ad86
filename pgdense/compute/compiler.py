"""Trim numba's compiler to what kernels need, so that it takes a third of the time.

numba optimises each function that a kernel calls, makes machine code of it, and then does both
again in each caller. Here that is done once, for the whole kernel. Nothing is changed for any other
user of numba in the process.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.core import cgutils, codegen, compiler, registry, typing
from numba.core import typed_passes as typed
from numba.core import untyped_passes as untyped
from numba.core.compiler_lock import global_compiler_lock
from numba.core.datamodel import manager, models
from numba.extending import intrinsic

from pgdense.compute.kernel_cache import KernelCache

# These serve `with` blocks, closures, comprehensions, array expressions and literal types.
_NEEDLESS_PASSES = (
    untyped.WithLifting,
    untyped.InlineClosureLikes,
    untyped.MakeFunctionToJitFunction,
    untyped.InlineInlinables,
    untyped.FindLiterallyCalls,
    untyped.LiteralUnroll,
    untyped.LiteralPropagationSubPipelinePass,
    typed.NopythonRewrites,
    typed.AnnotateTypes,
)
_WRAPPER = "_ZN7cpython"  # such a function only unpacks Python's arguments, and is not optimised


class Entry(registry.CPUDispatcher):  # type: ignore[misc]
    """Python calls a function through this."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, {}, {"nopython": True, **options}, _Compiler)
        self._cache = KernelCache(function)

    def compile(self, signature: Any) -> Any:
        if signature in self.overloads:
            return self.overloads[signature].entry_point
        with self._turn(signature, waits=True):
            return super().compile(signature)

    def compile_unless_claimed(self, signature: Any) -> None:
        """Put a kernel in the cache, unless it is there or another process is seeing to it."""
        with self._turn(signature, waits=False) as is_ours:
            if is_ours:
                super().compile(signature)

    @contextmanager
    def _turn(self, signature: Any, waits: bool) -> Iterator[bool]:
        claim = self._cache.claimed(signature, self.targetctx.codegen(), waits)
        # numba's lock comes first, or two threads could each hold the one that the other needs.
        with global_compiler_lock, claim as is_ours:
            yield is_ours

    def types_of(self, *arguments: Any) -> tuple[Any, ...]:
        """A read-only array counts as any other, since a kernel writes only to what is for it."""
        return tuple(_writable(self.typeof_pyval(argument)) for argument in arguments)

    def _compile_for_args(self, *arguments: Any) -> Any:
        exact, general = tuple(map(self.typeof_pyval, arguments)), self.types_of(*arguments)
        entry_point = self.compile(general)
        if exact != general:
            self._insert([kind._code for kind in exact], entry_point, False)
        return entry_point


class Callee(registry.CPUDispatcher):  # type: ignore[misc]
    """Kernels call a function through this. It has no machine code of its own."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        options = {**options, "nopython": True, "no_cpython_wrapper": True}
        super().__init__(function, {}, options, _Compiler)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # Otherwise each constant argument would have the function compiled once more.
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)

    def add_overload(self, compiled: Any) -> None:
        self.overloads[compiled.signature.args] = compiled


def _writable(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return kind.copy(readonly=False)
    if isinstance(kind, types.BaseTuple):
        members = [_writable(member) for member in kind]
        return types.BaseTuple.from_types(members, getattr(kind, "instance_class", None))
    return kind


def type_of_intrinsic(definition: Callable[..., Any]) -> Any:
    made, context = intrinsic(definition), registry.cpu_target.typing_context
    context.refresh()
    return context.resolve_value_type(made)


@cache
def _load_implementations(target: Any) -> None:
    """numba would import SciPy's linear algebra, only to learn that it is installed."""
    from numba.np import linalg

    check, linalg.ensure_blas = linalg.ensure_blas, lambda: None
    try:
        target.refresh()
    finally:
        linalg.ensure_blas = check


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    def __init__(self, typing_context: Any, target: Any, *others: Any) -> None:
        _load_implementations(target)
        super().__init__(typing_context, target, *others)
        own = self.state.targetctx  # a copy, for this function alone
        own.typing_context = self.state.typingctx = _typing_context(typing_context)
        own.data_model_manager = _data_models(target.data_model_manager)
        own.get_abi_sizeof = _remembered_sizes(target)

    def define_pipelines(self) -> list[Any]:
        [pipeline] = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0] not in _NEEDLESS_PASSES]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state, target = self.state, self.state.targetctx
        is_callee = state.flags.no_compile = state.flags.no_cpython_wrapper
        state.library = (_Part if is_callee else _Whole)(target.codegen(), function.__qualname__)
        state.library.enable_object_caching()
        compiled = super().compile_extra(function)
        if not is_callee:
            return compiled
        # A caller finds a function by its entry point, for which any object of its own will do.
        target.insert_user_function(state.library, compiled.fndesc, [state.library])
        return compiled._replace(entry_point=state.library)


class _Part(codegen.JITCodeLibrary):  # type: ignore[misc]
    """This holds one function's LLVM code, tidied but neither linked nor optimised."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.name.startswith(_WRAPPER):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration and not function.name.startswith(_WRAPPER):
                passes = llvm.create_new_function_pass_manager()
                passes.add_sroa_pass()
                passes.add_instruction_combine_pass()
                passes.add_simplify_cfg_pass()
                passes.run(function, self._codegen._pass_builder())

    def finalize(self) -> None:
        self._finalized = True

    def callees(self) -> list[Any]:
        """List all that this calls, each before whatever that calls in turn."""
        found = []
        for library in dict.fromkeys(self._linking_libraries):
            found += [library, *library.callees()] if isinstance(library, _Part) else [library]
        return list(dict.fromkeys(found[::-1]))[::-1]


class _Whole(_Part):
    """This holds a kernel, with private copies of all that it calls."""

    def finalize(self) -> None:
        module = self._final_module
        own = {function.name for function in module.functions if not function.is_declaration}
        for library in self.callees():
            module.link_in(library._get_module_for_linking(), preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.name not in own:
                function.linkage = "internal"
        self._optimize_final_module()
        self._finalize_final_module()

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)

    def _get_module_for_linking(self) -> Any:
        """Nothing links to a kernel. numba caches this beside it, and reads only the names."""
        external = llvm.Linkage.external
        functions = (each for each in self._final_module.functions if each.linkage == external)
        names = [each.name for each in functions if not each.is_declaration]
        return llvm.parse_assembly("".join(f'define void @"{n}"() {{ ret void }}' for n in names))


class _PassedWhole(models.TupleModel):  # type: ignore[misc]
    """A named tuple is one argument. numba would take it apart, into hundreds, at every call."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


class _Remembered(types.Function):  # type: ignore[misc]
    """numba tries every overload of an operator at each use. This does so once for each type."""

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        key = (self, tuple(arguments), tuple(dict(keywords).items()))
        if key not in _CALL_TYPES:
            _CALL_TYPES[key] = super().get_call_type(context, arguments, keywords)
        return _CALL_TYPES[key]


_CALL_TYPES: dict[Any, Any] = {}
_remembered: Callable[[Any], Any] = cache(_Remembered)


@cache
def _remembered_sizes(target: Any) -> Callable[[Any], int]:
    return cache(target.get_abi_sizeof)


@cache
def _data_models(usual: Any) -> Any:
    ours = manager.DataModelManager()
    ours.register(types.NamedTuple, _PassedWhole)
    ours.register(_Remembered, models.OpaqueModel)
    return ours.chain(usual)


def _extreme(beats: Callable[[Any, Any], bool]) -> Any:
    """Return min or max as a few instructions, where numba would compile a function."""

    def extreme(typing_context: Any, *values: Any) -> Any:
        kind = typing_context.unify_types(*map(types.unliteral, values))

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            compare = context.get_function(beats, types.boolean(kind, kind))
            best, *others = cgutils.unpack_tuple(builder, arguments[0])
            for other in others:
                best = builder.select(compare(builder, (other, best)), other, best)
            return best

        return kind(types.StarArgTuple.from_types([kind] * len(values))), generate

    return intrinsic(extreme)


_MIN, _MAX = _extreme(operator.lt), _extreme(operator.gt)


class _TypingContext(typing.Context):  # type: ignore[misc]
    def _lookup_global(self, value: Any) -> Any:
        kind = super()._lookup_global(_MIN if value is min else _MAX if value is max else value)
        return _remembered(kind.templates) if type(kind) is types.Function else kind


@cache
def _typing_context(usual: Any) -> Any:
    ours = _TypingContext.__new__(_TypingContext)
    ours.__dict__ = vars(usual)  # shared, so that it knows whatever is registered later
    return ours
