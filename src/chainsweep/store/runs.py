"""One run as a Zarr store in ArviZ's layout."""

import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol

import numpy as np

from chainsweep.errors import DamagedRunError
from chainsweep.settings import Floats
from chainsweep.store.files import FORMAT, is_writable
from chainsweep.store.legacy import convert_run
from chainsweep.store.results import Results
from chainsweep.store.vocabulary import EXTRAS
from chainsweep.store.zipped import ZipReader, ZipWriter, chunk_shape

PIECE_ENTRIES = 2**21  # numbers in a piece: all the chunks that cover the same draws
CHUNK_ENTRIES = 2**16
MOST_KEPT = 1024  # small runs in memory at once
X, LP, ACCEPTED = "posterior/x", "sample_stats/lp", "sample_stats/accepted"
WARMUP, WARMUP_DRAW = "warmup_sample_stats/", "warmup_sample_stats/draw"
ENDING = "ending/bytes"  # the chain's final state, from which a longer run can continue
COORDINATE, INDEX = "posterior/coordinate", "posterior/coordinate_index"


class Strip(NamedTuple):
    """Columns that are stored together: part of an array, or all of it."""

    array: str
    position: int = 0


class Layout(NamedTuple):
    """A short run is one chunk. A long one is cut both ways, so that a column can be read alone.

    In memory an ensemble has a row for each walker at each step. On disk `walker` follows `draw`.
    """

    draws: int  # of all the walkers
    coordinates: int  # of x, which a target with named parameters lacks
    functions: tuple[str, ...]  # the recorded functions, and any named parameters
    statistics: Mapping[str, str]  # the sampler's own, with their types
    shapes: Mapping[str, tuple[int, ...]] = {}  # of the functions that are arrays
    entries: Mapping[str, np.ndarray] = {}  # the flat positions of those recorded only in part
    walkers: int = 1
    rows: int = 0  # in a chunk
    width: int = 0  # the most columns in a chunk

    def chunked(self) -> "Layout":
        """With `rows` and `width` chosen for a new run."""
        shapes = self.posterior.values()
        sizes = list(map(math.prod, shapes))
        rows = min(self.draws, max(PIECE_ENTRIES // sum(sizes) // self.walkers, 1) * self.walkers)
        width = max(sizes) if rows == self.draws else min(CHUNK_ENTRIES // rows, max(sizes))
        return self._replace(rows=rows, width=max(width, *(math.prod(s[1:]) for s in shapes)))

    @property
    def steps(self) -> int:
        """How many steps are stored."""
        return self.draws // self.walkers

    @property
    def row_sizes(self) -> dict[str, int]:
        """The dims that the rows have on disk."""
        return {"draw": self.steps, **({"walker": self.walkers} if self.walkers > 1 else {})}

    def unfold(self, rows: np.ndarray) -> np.ndarray:
        """Reshape rows of draws to `row_sizes`."""
        return rows.reshape(-1, *list(self.row_sizes.values())[1:], *rows.shape[1:])

    @property
    def posterior(self) -> dict[str, tuple[int, ...]]:
        """The shape of one draw of each array."""
        named = {f"posterior/{name}": self.shapes.get(name, ()) for name in self.functions}
        return {X: (self.coordinates,), **named} if self.coordinates else named

    def dims(self, array: str) -> list[str]:
        """The dims of one draw, named as ArviZ would name them."""
        if array == X and self.coordinates:
            return ["coordinate"]
        name = array.removeprefix("posterior/")
        return [f"{name}_dim_{axis}" for axis in range(len(self.shapes.get(name, ())))]

    def chunk(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """How much of one draw a strip holds. An array is cut along its first axis."""
        return shape and (min(shape[0], self.width // math.prod(shape[1:])), *shape[1:])

    def places(self) -> dict[Strip, slice]:
        """Where each strip of the posterior lies among the summary's columns."""
        places, first = {}, 0
        for array, shape in self.posterior.items():
            end, step = first + math.prod(shape), math.prod(self.chunk(shape))
            for position, at in enumerate(range(first, end, step)):
                places[Strip(array, position)] = slice(at, min(at + step, end))
            first = end
        return places

    def strips(self) -> list[Strip]:
        """Those of the summary's columns in their order, and then the sampler's statistics."""
        own = (Strip(f"sample_stats/{name}") for name in self.statistics)
        return [*self.places(), Strip(LP), Strip(ACCEPTED), *own]

    def dtype(self, strip: Strip) -> str:
        own = {f"sample_stats/{name}": dtype for name, dtype in self.statistics.items()}
        return (own | {ACCEPTED: "bool"}).get(strip.array, "float64")

    def split(self, values: Floats, lp: Floats, accepted: np.ndarray) -> dict[Strip, np.ndarray]:
        """The columns of `values` are the coordinates, the functions and the statistics."""
        shapes, blocks = self.posterior, []
        for strip, place in self.places().items():
            shape = shapes[strip.array]
            blocks.append(values[:, place].reshape(len(values), *shape and (-1, *shape[1:])))
        typed = map(np.ndarray.astype, values[:, place.stop :].T, self.statistics.values())
        return dict(zip(self.strips(), [*blocks, lp, accepted, *typed], strict=True))


class Draws(Protocol):
    layout: Layout

    def pieces(self, strip: Strip) -> Iterator[np.ndarray]:
        """A strip's draws, `layout.rows` at a time."""


def columns(draws: Draws, strip: Strip, out: Floats | None = None) -> Floats:
    """All the draws of a strip, with a row for each of its columns. They fill `out`, if given."""
    at = 0
    for piece in draws.pieces(strip):
        piece = piece.reshape(len(piece), -1)
        out = np.empty((piece.shape[1], draws.layout.draws), piece.dtype) if out is None else out
        for first in range(0, len(piece), 2048):  # so that a block is transposed in the cache
            block = piece[first : first + 2048]
            out[:, at : at + len(block)] = block.T
            at += len(block)
    assert out is not None
    return out


def label_dim(label: str, has_functions: bool) -> str:
    """Return the dim of a further label of the coordinates, such as `coordinate_index`.

    ArviZ 1 cannot summarise x beside a function if x has a label that the function lacks.
    """
    return label if has_functions else "coordinate"


def write_run(
    file: IO[bytes],
    draws: Draws,
    indices: np.ndarray,
    extras: Mapping[str, Floats],
    attributes: dict[str, Any],
) -> None:
    """Write one run in the current format. `draws` may be a `StoredRun` of any format.

    `indices` has the index in the target of each recorded coordinate. Their names are not stored,
    since experiments that name them differently share the run. `extras` has the arrays of `EXTRAS`,
    and those of burn-in under `WARMUP`, by path.
    """
    layout, writer = draws.layout, ZipWriter(file)
    sizes = {"chain": 1, **layout.row_sizes}
    piece_sizes = layout._replace(draws=layout.rows).row_sizes.values()
    linked = {}
    if layout.coordinates:
        along = label_dim("coordinate_index", bool(layout.functions))
        linked = {"coordinates": "coordinate_index"} if along == "coordinate" else {}
        writer.write_array(COORDINATE, ["coordinate"], indices)
        writer.write_array(INDEX, [along], indices)
    for name, entries in layout.entries.items():
        writer.write_array(f"posterior/{name}_dim_0", [f"{name}_dim_0"], entries)
    seed = np.array([attributes["settings"]["seed"]], np.int64)
    for group in "posterior/", "sample_stats/", *[WARMUP] * (WARMUP_DRAW in extras):
        writer.write_array(f"{group}chain", ["chain"], seed)
    shapes = layout.posterior
    for strip in layout.strips():
        shape = shapes.get(strip.array, ())
        if strip.position == 0:
            own = dict(zip(layout.dims(strip.array), shape, strict=True))
            chunks = 1, *piece_sizes, *layout.chunk(shape)
            labels = linked if strip.array == X else {}
            writer.declare(strip.array, layout.dtype(strip), sizes | own, chunks, **labels)
        for number, piece in enumerate(draws.pieces(strip)):
            position = _position(layout, strip, number)
            writer.write_chunk(strip.array, position, layout.unfold(piece)[None])
    for path, values in extras.items():
        if path == WARMUP_DRAW:
            writer.write_array(path, ["draw"], values)
        elif path.startswith(WARMUP):
            writer.write_array(path, ["chain", "draw"], values[None])
        elif values.size:
            writer.write_array(path, EXTRAS[path], values)
    writer.finish(attributes | {"format_version": FORMAT})


class CellFiles:
    """The runs of a cell, each open in turn. Small ones are read only the first time."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths
        self._kept: dict[Path, StoredRun] = {}

    def __len__(self) -> int:
        return len(self.paths)

    def __iter__(self) -> Iterator["StoredRun"]:
        for path in self.paths:
            with self._kept.get(path) or StoredRun(path) as run:
                if run.is_in_memory and len(self._kept) < MOST_KEPT:
                    self._kept[path] = run
                yield run


def _position(layout: Layout, strip: Strip, piece: int) -> tuple[int, ...]:
    axes = len(layout.posterior.get(strip.array, ()))
    within_draw = (strip.position, *[0] * axes)[:axes]
    return 0, piece, *[0] * (layout.walkers > 1), *within_draw


class StoredRun(ZipReader):
    """A run's file, open for reading. It offers all that `write_run` takes."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.attributes = convert_run(self.attributes)
        functions = tuple(self.attributes["settings"]["functions"])
        arrays = {name: self.nodes[f"posterior/{name}"] for name in functions}
        _, steps, *ensemble = self.nodes[LP]["shape"]
        walkers, lead = math.prod(ensemble), 2 + len(ensemble)
        coordinates = self.nodes[X]["shape"][lead] if X in self.nodes and "x" not in arrays else 0
        chunks = list(map(chunk_shape, [self.nodes.get(X, self.nodes[LP]), *arrays.values()]))
        draws, rows = steps * walkers, chunks[0][1] * walkers
        width = max(math.prod(chunk[lead:]) for chunk in chunks)
        shapes = {name: own for name, at in arrays.items() if (own := tuple(at["shape"][lead:]))}
        labels = {name: f"posterior/{name}_dim_0" for name in shapes}
        entries = {name: self.read_array(at) for name, at in labels.items() if at in self.nodes}
        statistics = {
            path.removeprefix("sample_stats/"): node["data_type"]
            for path, node in self.nodes.items()
            if path.startswith("sample_stats/") and len(node["shape"]) == lead
            if path not in (LP, ACCEPTED)
        }
        self.layout = Layout(
            draws, coordinates, functions, statistics, shapes, entries, walkers, rows, width
        )

    def pieces(self, strip: Strip) -> Iterator[np.ndarray]:
        for number in range(math.ceil(self.layout.draws / self.layout.rows)):
            chunk = self.read_chunk(strip.array, _position(self.layout, strip, number))
            yield chunk.reshape(-1, *chunk.shape[1 + len(self.layout.row_sizes) :])

    def rows(self, statistics: Iterable[str]) -> Iterator[tuple[Floats, Floats, np.ndarray]]:
        """Each piece of its draws, as `Layout.split` took it with the statistics in this order."""
        ordered = {name: self.layout.statistics[name] for name in statistics}
        strips = self.layout._replace(statistics=ordered).strips()
        for pieces in zip(*map(self.pieces, strips), strict=True):
            named = dict(zip(strips, pieces, strict=True))
            lp, accepted = named.pop(Strip(LP)), named.pop(Strip(ACCEPTED))
            yield np.hstack([each.reshape(len(lp), -1) for each in named.values()]), lp, accepted

    @property
    def indices(self) -> np.ndarray:
        """The index in the target of each recorded coordinate of x."""
        return self.read_array(INDEX) if self.layout.coordinates else np.empty(0, np.int64)

    @property
    def extras(self) -> dict[str, Floats]:
        """The run's arrays among `EXTRAS`, except `ENDING`, and its `warmup`."""
        paths = (path for path in EXTRAS if path in self.nodes and path != ENDING)
        return {path: self.read_array(path) for path in paths} | self.warmup

    @property
    def warmup(self) -> dict[str, Floats]:
        """What a user's sampler monitored in burn-in, and at which draws, by path."""
        paths = (path for path in self.nodes if path.startswith(WARMUP))
        return {path: self.read_array(path).ravel() for path in paths if path != f"{WARMUP}chain"}

    def extra(self, path: str) -> Floats:
        """One of EXTRAS; empty if the run has none."""
        return self.read_array(path) if path in self.nodes else np.empty(0)

    def column(self, position: int, every_walker: bool = False) -> Floats:
        """One recorded coordinate or function, by its position in the summary.

        Of an ensemble it is the first walker's, which is a series in time, unless `every_walker`.
        """
        strip, place = next(at for at in self.layout.places().items() if position < at[1].stop)
        flat = (piece.reshape(len(piece), -1) for piece in self.pieces(strip))
        rows = slice(None, None, 1 if every_walker else self.layout.walkers)
        return np.concatenate([piece[rows, position - place.start].copy() for piece in flat])


def damaged_runs(results: Results, runs: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Check these runs' checksums, and yield each bad one's id and what is wrong.

    A bad run is set aside, to be made again, unless the folder is read-only.
    """
    for run_id in runs:
        path = results.run_path(run_id)
        try:
            with ZipReader(path) as file:
                file.verify()
        except FileNotFoundError:
            continue
        except DamagedRunError as error:
            if is_writable(path.parent):
                results.set_aside(path)
            yield run_id, str(error)
