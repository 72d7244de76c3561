"""What a run is charged for."""

from types import SimpleNamespace

import pytest
from kernels import GAUSSIAN, build_run
from numba.core import event

import chainsweep
from chainsweep.compiler import clock
from chainsweep.compiler.cache import dispatcher
from chainsweep.mcmc import chain
from chainsweep.mcmc.chain.chain import Chain, whole_trace

INDEPENDENT = """
def transition(x, state, h, target, rng):
    import math  # which keeps it in plain Python
    {line}
    return rng.standard_normal(2), state
"""


@pytest.mark.parametrize(
    ("line", "densities", "gradients"),
    [("pass", 0, 0), ("target.log_density(x)", 300, 0), ("target.grad_log_density(x)", 300, 300)],
)
def test_a_density_taken_for_the_trace_is_charged_only_if_the_sampler_asks(
    tmp_path, line, densities, gradients
):
    (file := tmp_path / "independent.py").write_text(INDEPENDENT.format(line=line))
    keys = {"dimension": 2, "burn_in": 10, "draws": 300}
    counted = chainsweep.sample(target="gaussian", sampler=str(file), **keys).attrs
    assert (counted["density_calls"], counted["gradient_calls"]) == (densities, gradients)


def test_seconds_are_cpu_time_less_that_of_the_criteria(monkeypatch):
    """The clocks are made up: a step takes one second, and a check of a state a hundred."""
    monkeypatch.setattr(chain.runner, "specialise", lambda loop, *examples: loop)  # plain Python
    running = Chain(build_run(GAUSSIAN, "pcn", burn_in=30, draws=50), probed=False)  # always moves
    now, step, steepness = [0.0], chain.loop.move, chain.criteria.steepness

    def taking(seconds, function):
        def slow(*arguments):
            now[0] += seconds
            return function(*arguments)

        return slow

    monkeypatch.setattr(chain.chain, "working_seconds", lambda: now[0])
    monkeypatch.setattr(chain.criteria, "cpu_nanoseconds", lambda _: int(now[0] * 1e9))
    monkeypatch.setattr(chain.loop, "move", taking(1, step))
    monkeypatch.setattr(chain.criteria, "steepness", taking(100, steepness))
    whole_trace(running)
    assert now[0] == 80 + 81 * 100
    measures = running.measures()
    assert (measures["burn_in_seconds"], measures["seconds"]) == pytest.approx((30, 50))


def test_compiling_is_charged_to_no_run(monkeypatch, tmp_path):
    """The clock is made up: each compilation takes it a hundred seconds on."""

    class Slow(event.Listener):
        def on_start(self, _):
            now[0] += 100

        def on_end(self, _):
            pass

    now = [0.0]
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(clock, "time", SimpleNamespace(thread_time=lambda: now[0]))
    monkeypatch.setattr(clock, "_thread", SimpleNamespace())
    with event.install_listener("numba:compile", Slow()):
        now[0] += 1
        assert dispatcher(lambda x: x + 1, "a hash")(1) == 2
        now[0] += 2
    assert (now[0], clock.working_seconds()) == (103, 3)
