"""After a fit: new data from each draw, each observation's log likelihood, and LOO."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from chainsweep.diagnostics.loo import Passes, k_limit, leave_one_out, total_and_error
from chainsweep.errors import ChainError, DamagedRunError
from chainsweep.experiment.simulation import DATA, Simulation, stream
from chainsweep.mcmc.chain.run import Setup
from chainsweep.models.graphs.variables import names_in_trace
from chainsweep.models.likelihood import fastest_terms
from chainsweep.models.simulator import UNNAMED, Values
from chainsweep.settings import Floats, digest, plain
from chainsweep.store import predictions as stored
from chainsweep.store.predictions import verified_facts
from chainsweep.store.runs import StoredRun
from chainsweep.sweep.dask.heartbeat import beat
from chainsweep.sweep.job import Work
from chainsweep.sweep.values import has_every_parameter, packing_of

MOST_DRAWS, MOST_READ = 2**17, 2**26  # over all seeds, and the numbers in them
LOO_DRAWS, LOO_ENTRIES = (1000, 4000), 2**30  # if not all are kept: as many as those entries allow
CHECKED_DRAWS, CURVE_POINTS = 400, 100
TESTED = {"mean": np.mean, "sd": np.std, "min": np.min, "max": np.max}
PARTIAL = "it needs every parameter's draws, so give `record: {coordinates: all}`"

Arrays = Iterator[tuple[str, np.ndarray]]  # by their paths in a trace


def predict(work: Work, item: tuple[int, str, float]) -> dict[str, Any]:
    """Store a cell's predictions, and return what a summary needs of them.

    The item is the cell's number, the name of their file, and the ESS for each draw.
    """
    (grid, results), (number, name, r_eff) = work, item
    with suppress(FileNotFoundError, DamagedRunError):
        return verified_facts(results, name)
    setup = grid.setup_of(cell := grid.cells[number])
    chains, spacing = [], 0
    for run_id in grid.run_ids(number):
        with StoredRun(results.run_path(run_id)) as run:
            total, walkers = run.layout.steps * len(grid.axes["seed"]), run.layout.walkers
            spacing = spacing or spacing_of(setup, total)
            chains.append(_spaced_rows(run, spacing * walkers, setup.columns))
    rows = np.stack([chain[: min(map(len, chains))] for chain in chains])
    found = Predictions(setup, grid.simulations[cell.setup], rows, spacing, grid.most_predicted)
    stored.write_predictions(results, name, found.arrays(r_eff), found.facts)
    return found.facts


def spacing_of(setup: Setup, draws: int) -> int:
    """Between the draws that are used, among so many."""
    return math.ceil(draws / min(MOST_DRAWS, MOST_READ // setup.columns))


def _spaced_rows(run: StoredRun, spacing: int, columns: int) -> Floats:
    parts, seen = [], 0
    for values, *_ in run.rows(run.layout.statistics):
        parts.append(values[-seen % spacing :: spacing, :columns].copy())
        seen += len(values)
    return np.concatenate(parts)


class Predictions:
    """From `rows` of (chain, draw, column), which are every `spacing`-th of the stored draws.

    Each group keeps as many of them as fit in `most` entries.
    """

    def __init__(
        self, setup: Setup, simulation: Simulation, rows: Floats, spacing: int, most: int
    ) -> None:
        self.setup, self.simulator = setup, simulation.simulator(setup.target)
        self.rows, self.spacing, self.most = rows, spacing, most
        self.values = packing_of(setup, simulation.point)
        self.is_whole = has_every_parameter(setup, self.values, simulation.point)
        self.facts: dict[str, Any] = {"notes": []}
        self.first = self.values.unpacked(rows[0, 0].copy())

    def arrays(self, r_eff: float | None) -> Arrays:
        """A part that cannot be made leaves a note. LOO is made only with an `r_eff`."""
        data: Values = {}
        terms: Values = {}
        if (draw := self.simulator.draw_data) and self.is_whole:
            with self._noting("predictive check"):
                data = {
                    k: at for k, at in draw(stream(0, DATA), self.first).items() if _is_numeric(at)
                }
        if (likelihood := self.simulator.likelihood) and self.is_whole:
            with self._noting("LOO"):
                terms = likelihood.pointwise(self.first)
        if not self.is_whole:
            self.facts["notes"].append(f"There is no predictive check or LOO: {PARTIAL}.")
        size = max(sum(map(np.size, each.values())) for each in (data, terms))
        stride = max(math.ceil(self.rows[..., 0].size * size / self.most), 1)
        known = self.simulator.observed() if size else {}
        observed = {k: known[k] for k in data if np.shape(known.get(k, "")) == np.shape(data[k])}
        observed = {name: at for name, at in observed.items() if _is_numeric(at)}
        if data:
            with self._noting("predictive check"):
                yield from self._new_data(data, observed, stride)
        if terms:
            with self._noting("LOO"):
                yield from self._likelihood(terms, data, stride, r_eff)
            count = sum(map(np.size, terms.values()))
            alike = (at for at in known.values() if _is_numeric(at) and np.size(at) == count)
            self.facts["responses"] = [*map(_hashed, observed.values())]
            self.facts["columns"] = sorted(set(map(_hashed, alike)))

    def _noting(self, what: str) -> Any:
        return _Noting(self.facts["notes"], what)

    def _group(self, group: str, arrays: Values, stride: int) -> Arrays:
        yield f"{group}/draw", self.spacing * np.arange(0, self.rows.shape[1], stride)
        for name, own in names_in_trace(arrays).items():
            yield f"{group}/{name}", arrays[own]

    def _new_data(self, example: Values, observed: Values, stride: int) -> Arrays:
        assert self.simulator.draw_data
        rows, rng = self.rows[:, ::stride], stream(0, DATA)
        drawn = {
            name: np.empty((*rows.shape[:2], *np.atleast_1d(at).shape))
            for name, at in example.items()
        }
        for place in np.ndindex(rows.shape[:2]):
            data = self.simulator.draw_data(rng, self.values.unpacked(rows[place].copy()))
            for name, array in drawn.items():
                if np.shape(data.get(name, "")) != np.shape(example[name]):
                    raise ChainError(f"draw_data gives {name} in another shape at each draw")
                array[place] = data[name]
            beat()
        for name, array in drawn.items():
            if np.asarray(example[name]).dtype.kind != "f" and not (array % 1).any():
                drawn[name] = array.astype(np.int64)
        yield from self._group(stored.PREDICTIVE, drawn, stride)
        self.facts["tails"] = {}
        if not observed:
            names = ", ".join(f"{name} {np.shape(value)}" for name, value in example.items())
            raise ChainError(f"no real data have the name and the shape of the new {names:.100}")
        for name, own in names_in_trace(drawn).items():
            if own in observed:
                real = np.atleast_1d(observed[own])
                real = real.astype(float if real.dtype.kind == "f" else np.int64)
                yield f"{stored.OBSERVED}/{name}", real
                if (is_known := np.isfinite(real).ravel()).any():
                    copies = drawn[own].reshape(-1, real.size)
                    copies = copies[:: math.ceil(len(copies) / CHECKED_DRAWS), is_known]
                    yield f"{stored.CHECK}/{name}", _curves(real.ravel()[is_known], copies)
                    self.facts["tails"][name] = _tails(real.ravel()[is_known], copies)

    def _likelihood(
        self, example: Values, data: Values, stride: int, r_eff: float | None
    ) -> Arrays:
        assert self.simulator.likelihood
        flat = self.rows.reshape(-1, self.rows.shape[2])
        terms_at = fastest_terms(self.simulator.likelihood, self.values, flat)
        count, shape = sum(map(np.size, example.values())), self.rows[:, ::stride].shape[:2]
        if (
            count == 1
            and np.ndim(example.get(UNNAMED, [])) == 0
            and sum(map(np.size, data.values())) != 1
        ):
            raise ChainError(
                "pointwise_log_likelihood gives one number, and not one for each observation"
            )

        def computed(stride: int) -> Iterator[Floats]:
            for row in self.rows[:, ::stride].reshape(-1, flat.shape[1]):
                if len(terms := terms_at(row)) != count:
                    raise ChainError("the number of observations differs from draw to draw")
                beat()
                yield terms

        kept = np.fromiter(computed(stride), (float, (count,)), math.prod(shape))
        arrays, first = {}, 0
        for name, value in example.items():
            alike = (key for key, at in data.items() if np.shape(at) == np.shape(value))
            part = kept[:, first : (first := first + np.size(value))]
            name = name or min(alike, key=lambda key: key != "y", default="y")
            arrays[name] = part.reshape(*shape, *np.atleast_1d(value).shape)
        yield from self._group(stored.LIKELIHOOD, arrays, stride)
        if r_eff:
            wanted = int(np.clip(LOO_ENTRIES // count, *LOO_DRAWS))
            finer = min(stride, max(len(flat) // wanted, 1))
            passes = (lambda: kept) if finer == stride else (lambda: computed(finer))
            r_eff = min(r_eff * finer * self.spacing, max(r_eff, 1))
            yield from self._loo(passes, self.rows[:, ::finer, 0].size, count, r_eff)

    def _loo(self, passes: Passes, draws: int, count: int, r_eff: float) -> Arrays:
        loo = leave_one_out(passes, draws, count, r_eff)
        if (lost := np.flatnonzero(~np.isfinite(loo.elpd))).size:
            raise ChainError(
                f"the log likelihood of {lost.size:,} observations is not finite at some draw; the"
                f" first is number {lost[0]}, from 0"
            )
        yield f"{stored.LOO_GROUP}/elpd", loo.elpd
        yield f"{stored.LOO_GROUP}/pareto_k", loo.pareto_k
        total, error = total_and_error(loo.elpd)
        self.facts |= {
            "elpd_loo": total,
            "elpd_loo_se": error,
            "p_loo": float(loo.fitted.sum()) - total,
            "pareto_k": float(np.fmax.reduce(loo.pareto_k)),
            "high_pareto_k": int((loo.pareto_k > k_limit(draws)).sum()),
            "loo_observations": count,
            "loo_draws": draws,
        }


class _Noting(suppress):
    def __init__(self, notes: list[str], what: str) -> None:
        super().__init__(ChainError)
        self.notes, self.what = notes, what

    def __exit__(self, kind: Any, error: Any, trace: Any) -> bool:
        if is_noted := super().__exit__(kind, error, trace):
            self.notes.append(f"There is no {self.what}: {str(error).rstrip('.')}.")
        return is_noted


def _is_numeric(value: Any) -> bool:
    return np.asarray(value).dtype.kind in "biuf" and np.size(value) > 0


def _hashed(values: Any) -> str:
    return digest(plain(np.ravel(values).astype(float)))


def _curves(real: Floats, copies: Floats) -> Floats:
    """Rows of points, the data's ECDF there, and the 5%, 50% and 95% points of the copies'."""
    both = np.r_[real, copies[: max(10_000 // len(real), 1)].ravel()]
    levels = np.linspace(0, 1, CURVE_POINTS)
    points = np.unique(np.nanquantile(both, levels, method="inverted_cdf"))
    own, *others = (np.sort(at).searchsorted(points, "right") / len(real) for at in (real, *copies))
    return np.array([points, own, *np.quantile(others, [0.05, 0.5, 0.95], axis=0)], float)


def _tails(real: Floats, copies: Floats) -> dict[str, float]:
    """For each statistic, the share of copies in which it is larger. A tie counts as half."""
    gaps = {name: test(copies, axis=1) - test(real) for name, test in TESTED.items()}  # type: ignore[operator]
    return {name: float((np.sign(gap).mean() + 1) / 2) for name, gap in gaps.items()}
