"""Tables of samplers and their cells. Each CSV keeps the summary's names and full precision."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from chainsweep.report import ranking
from chainsweep.report.formatting import MISSING, clipped, listed, number, slope, written
from chainsweep.report.typesetting.table import Table
from chainsweep.report.view import Row, View, records
from chainsweep.store import vocabulary as words
from chainsweep.store.manifests import Manifest, failed_runs

SEEDS = ["failed_seeds", "stuck_seeds", "pending_seeds"]
HITS = ["sustained_hit", "censored share"]


def tabulated(
    name: str,
    caption: str,
    rows: pd.DataFrame,
    keys: Sequence[str],
    saved: Sequence[str],
    columns: Callable[[Row], Row] | None = None,
) -> Iterator[Table]:
    """A table, if there are rows: `keys` and then `saved`, or on the page any `columns`."""

    def line(row: Row) -> Row:
        own = columns(row) if columns else {name: row[name] for name in saved}
        places = {f"{key} (key)" if key in own else key: written(row[key]) for key in keys}
        return places | {"sampler": ranking.label(row)} | own

    if len(rows):
        display = ranking.without_empty_columns(list(map(line, records(rows))))
        data = rows[[name for name in dict.fromkeys([*keys, "biased", *saved]) if name in rows]]
        data = data.rename(columns=lambda name: name.replace(" ", "_"))
        caption = " ".join([caption, *ranking.marks_in(display)])
        yield Table(name, caption, data, display, sum(key in display for key in keys))


def absent(view: View) -> Iterator[Table]:
    if len(rows := view.absent):
        caption = "Pairs that cannot work. They were not run, and no run of theirs failed."
        display = rows.map(written).rename(columns={"absent_reason": "reason"})
        display.loc[rows["dimension"] == words.UNKNOWN_DIMENSION, "dimension"] = MISSING
        yield Table("absent", caption, rows, display, len(view.setup_keys))


def rankings(view: View) -> Iterator[Table]:
    def columns(row: Row) -> Row:
        return {
            "rank": ranking.place(row),
            "best h": ranking.best_h(row),
            "acceptance": number(row["acceptance"], 2),
            f"ESS per {view.unit.name}": ranking.efficiency(row, "call"),
            "ESS per second": ranking.efficiency(row, "second", error=False),
            "hit time": ranking.hit_time(row),
            "trusted": ranking.trust(row),
        }

    table = ranking.ranked(view)
    saved = ["h", "trusted", *SEEDS, *words.BEST, *HITS, "is uncompiled"]
    for name, biased, caption in (
        ("ranking", 0, f"Samplers by effective draws per {view.unit.name}. {view.unit.meaning}"),
        ("biased", 1, "Biased samplers do not draw from the target, so ESS does not rank them."),
    ):
        rows = table[table["biased"] == biased]
        if len({*view.methods.values()}) < len(view.samplers):
            caption += " Each setting of a method has a row of its own."
        if view.summary.sizes["seed"] > 1 and rows["is_best"].any():
            chosen = " Each seed's h is chosen on other seeds." * view.has_choice_of_h
            caption += f"{chosen} ± is one standard error."
        yield from tabulated(name, caption, rows, view.setup_keys, saved, columns)


def untrusted(view: View) -> Iterator[Table]:
    def columns(row: Row) -> Row:
        return {"reason": row["trust_reason"], "remedy": row["trust_remedy"]}

    rows, saved = view.cells[~view.cells["trusted"]], ["trust_reason", "trust_remedy"]
    caption = "Cells that are not trusted. They cannot give a best h, or enter a slope of ESS."
    if view.is_coupled:
        caption = "Single chains that are not trusted. The pairs are other chains."
    yield from tabulated("untrusted", caption, rows, view.cell_keys, saved, columns)


def slopes(view: View) -> Iterator[Table]:
    measures = {"scaling": "ESS per step", "esjd": "squared jump"}
    measures |= {"hit": "hit time"} if view.has_hits else {}

    def columns(row: Row) -> Row:
        notes: dict[str, list[str]] = {}
        for prefix, title in measures.items():
            notes.setdefault(row[f"{prefix}_reason"], []).append(title)
        return {title: slope(row, prefix) for prefix, title in measures.items()} | {
            "fitted to": row["scaling dimensions"],
            "note": ". ".join(f"{listed(titles)}: {why}" for why, titles in notes.items() if why),
        }

    keys, table = ["sampler", *view.swept], view.leading
    if any(table[f"{prefix}_fitted"].any() for prefix in measures):
        fitted = table[table["scaling_fitted"]].groupby(keys)["dimension"]
        lists = fitted.agg(lambda values: ", ".join(map(str, values))).astype(str)
        rows = table.drop_duplicates(keys).join(lists.rename("scaling dimensions"), on=keys)
        rows = rows.fillna({"scaling dimensions": ""})
        saved = [name for name in words.SCALING if "fitted" not in name] + ["scaling dimensions"]
        caption = "Log-log slopes against dimension, with 95% bootstrap intervals over seeds."
        yield from tabulated("scaling", caption, rows, keys, saved, columns)


def cells(view: View) -> Iterator[Table]:
    def columns(row: Row) -> Row:
        return {
            "acceptance": number(row["acceptance"], 2),
            "ESS": ranking.total_ess(row),
            f"ESS per {view.unit.name}": ranking.efficiency(row, "call", "mean"),
            "ESS per second": ranking.efficiency(row, "second", "mean", error=False),
            "R-hat": ranking.rhat(row),
            "hit time": ranking.hit_time(row),
            "trusted": "best" if row["is_best"] else ranking.trust(row),
        }

    saved = [
        *("step", "acceptance", "total_ess", *HITS, "is uncompiled"),
        *words.CELL_EFFICIENCY,
        *words.ACROSS_SEEDS,
        *words.JUMPS,
        *words.ERROR,
        "nan_count",
        "divergences",
        *words.TRUST,
    ]
    caption = "Every cell. ESS is that of all its seeds' draws, and rates are their means."
    yield from tabulated("cells", caption, view.cells, view.cell_keys, saved, columns)


def criteria(view: View) -> Iterator[Table]:
    def columns(row: Row) -> Row:
        return {
            "level q": number(row["criterion_level"]),
            "hit time": ranking.hit_time(row),
            "censored": f"{row['censored share']:.0%}",
            "violation rate": number(row["violation_rate"], 2),
            "its bound": number(row["violation_bound"], 2),
            "trusted": ranking.trust(row),
        }

    if view.has_hits:
        rows = view.by_criterion().dropna(subset="violation_rate")
        saved = ["criterion_level", *HITS, "violation_rate", "violation_bound", "trusted"]
        caption = (
            "Each criterion in the best cells. The violation rate is the mean share of steps after"
            " burn-in that fail it; for the radial criterion its expectation under the target is at"
            " most the bound P(q, d)."
        )
        yield from tabulated(
            "criteria", caption, rows, [*view.cell_keys, "criterion"], saved, columns
        )


def admissible(view: View) -> Iterator[Table]:
    def columns(row: Row) -> Row:
        limits = {"h_admissible": "inside", "h_admissible_sharp": "inside the sharper range only"}
        verdicts = (verdict for name, verdict in limits.items() if row["step"] < row[name])
        return {
            "step size": number(row["step"]),
            "proved for h below": number(row["h_admissible"]),
            "sharper limit": number(row["h_admissible_sharp"]),
            "this h is": next(verdicts, "outside"),
        }

    rows = view.cells.dropna(subset=["h_admissible", "step"])
    saved = ["step", "c_gamma", "h_admissible", "h_admissible_sharp"]
    same = ["sampler", *view.swept, "h", *saved]  # a limit seldom depends on the dimension
    keys = view.cell_keys
    if (rows.groupby(same, dropna=False).size() == len(view.values("dimension"))).all():
        rows, keys = rows.drop_duplicates(same), [key for key in keys if key != "dimension"]
    caption = (
        "The h of ei_mala beside the admissible range, in which Durmus and Moulines' argument"
        " gives convergence. It rests on their condition M2, which is assumed and not checked."
        " The range is only sufficient: an h outside it may work well."
    )
    yield from tabulated("admissible", caption, rows, keys, saved, columns)


def coupling(view: View) -> Iterator[Table]:
    def columns(row: Row) -> Row:
        if "contraction_rate" in row:
            return ranking.pair_result(row) | {"fitted to step": number(row["contraction_window"])}
        return {
            "lag": number(row["lag"]),
            "median meeting time": number(row["meeting_time"]),
            "censored pairs": number(row["unmet_pairs"]),
            **ranking.pair_result(row),
        }

    if view.is_coupled:
        saved = [name for name in words.PER_PAIR | words.ACROSS_PAIRS if name in view.cells]
        caption = "Coupled pairs, one for each seed; ± is one bootstrap standard error."
        if "mixing_time" in saved:
            caption += (
                " A meeting time includes the lag. The mixing time is an estimated upper bound: it"
                " needs 100 pairs or more, and is infinite if one was censored at max_steps."
            )
        yield from tabulated("coupling", caption, view.cells, view.cell_keys, saved, columns)


def failures(view: View, manifest: Manifest) -> Iterator[Table]:
    def columns(row: Row) -> Row:
        return {"error": clipped(row["error"], 400)}

    failed = [place | {"error": failure["cause"]} for place, failure in failed_runs(manifest)]
    keys, biased = [*view.cell_keys, "seed"], view.leading.groupby("sampler")["biased"].first()
    rows = pd.DataFrame(failed).reindex(columns=[*keys, "error"])
    rows["biased"] = rows["sampler"].map(biased)
    caption = "Runs that failed. The same command tries them again; manifest.json has tracebacks."
    yield from tabulated("failures", caption, rows, keys, ["error"], columns)


def settings(view: View, manifest: Manifest) -> Iterator[Table]:
    def keys(part: Row, *skipped: str) -> str:
        return ", ".join(
            f"{key}: {'an array' if isinstance(value, list | dict) else written(value)}"
            for key, value in part.items()
            if value is not None and key not in skipped
        )

    def of_target(setup: Mapping[str, Any]) -> str:
        """A user's model goes by its own name, and its arguments stand beside its other keys."""
        target = dict(setup["target"])
        if target["name"] == "user":
            arguments = target.pop("arguments", {})
            target |= arguments | {"name": setup["target_title"]}
        return keys(target, *view.problem_keys)

    setups, saved = manifest["setups"], ["burn_in", "draws", "thin", "settings"]
    rows = pd.DataFrame(s | s["place"] | {"settings": keys(s["sampler"])} for s in setups)
    if view.has("budget"):
        saved[1] = "budget"
    rows = rows.drop_duplicates(["sampler", *saved])
    varied = rows.groupby("sampler")[view.problem_keys].nunique().max() > 1
    places = ["sampler", *(key for key in view.problem_keys if varied[key])]
    caption = "The samplers' settings, defaults included."
    yield from tabulated("settings", caption, rows, places, saved)
    targets = {at["place"].get("target", at["target_title"]): of_target(at) for at in setups}
    table = pd.DataFrame(targets.items(), columns=["target", "settings"])
    yield Table("targets", "The targets' settings, defaults included.", table)
