"""Compile LLVM's text to machine code, for the CPU that Numba compiles for.

Code is never unloaded, so its addresses hold for as long as the process lives.
"""

import functools
import threading

from llvmlite import binding as llvm
from numba.core import config
from numba.core.codegen import get_host_cpu_features

_lock = threading.Lock()


def _target() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=config.CPU_NAME or llvm.get_host_cpu_name(), features=features, opt=1, jit=True
    )


@functools.cache
def _compile(text: str) -> llvm.ExecutionEngine:
    machine, module = _target(), llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine


def address(text: str, name: str) -> int:
    """Where a function of a module lies. The same text is compiled only once."""
    with _lock:
        return _compile(text).get_function_address(name)
