"""Compile LLVM's text to machine code, for the CPU that Numba compiles for."""

import functools
import threading

from llvmlite import binding as llvm
from numba.core import config
from numba.core.codegen import get_host_cpu_features

KEPT = 64  # modules that nothing uses, in case the same text comes again

_lock = threading.Lock()


def _target() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=config.CPU_NAME or llvm.get_host_cpu_name(), features=features, opt=1, jit=True
    )


@functools.lru_cache(KEPT)
def _compile(text: str) -> llvm.ExecutionEngine:
    # LLVM's global context would keep every module's constants and types for good.
    machine, module = _target(), llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine


def load(text: str, *names: str) -> tuple[object, list[int]]:
    """A module's code, and where some of its functions lie for as long as that is kept."""
    with _lock:
        engine = _compile(text)
        return engine, list(map(engine.get_function_address, names))


_lasting = functools.cache(load)


def address(text: str, name: str) -> int:
    """Where a function of a module lies, for as long as the process lives."""
    return _lasting(text, name)[1][0]
