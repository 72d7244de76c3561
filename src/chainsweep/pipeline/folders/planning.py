"""Plan experiments, and refuse any that would take a folder that is not theirs."""

from collections.abc import Sequence
from pathlib import Path

from chainsweep.errors import InputError, within
from chainsweep.experiment.load import Source, load_experiments
from chainsweep.pipeline.bundle import PAPERS, bundled
from chainsweep.pipeline.display.terminal import if_slow, say
from chainsweep.pipeline.folders.names import experiment_name
from chainsweep.store import owners
from chainsweep.store.files import nearest_existing
from chainsweep.store.ledger import claimed_runs, damaged_outputs
from chainsweep.store.manifests import is_from_another_release, run_ids
from chainsweep.store.results import REPORT, Results
from chainsweep.store.sharing import register
from chainsweep.sweep.plan import Plan
from chainsweep.sweep.study.plan import plan_of


def plan_files(files: Sequence[Source], results: Results) -> list[Plan]:
    """Load experiments and find what there is to do in a results folder. Write nothing."""
    with if_slow("Reading code and data, and looking for stored runs"):
        plans = [plan_of(each, results).refresh() for each in load_experiments(files)]
    for plan in plans:
        check_folder(plan)
        for reading in plan.experiment.grid.readings:
            say(reading)
    return plans


def check_can_run(plans: list[Plan], results: Results) -> None:
    """Refuse a results folder that cannot take what these plans have to do."""
    if not (nearest := nearest_existing(results.runs)).is_dir():
        raise InputError(f"--results: {nearest} is not a folder")
    for plan in plans:
        if plan.is_read_only and not _has_answer(plan):
            raise InputError(
                f"--results: {nearest_existing(plan.folder)} is read-only, or you may not write"
                f" there, and it holds no whole report of {plan.experiment.file} as it now is"
            )
    plans = [plan for plan in plans if not plan.is_read_only]
    needed = sum(plan.census().needed_bytes for plan in plans)
    if needed > (free := results.free_bytes()):
        raise InputError(
            f"{', '.join(str(plan.experiment.file) for plan in plans)}: the runs to do need up to"
            f" {needed:,} bytes, but the disk of {results.root} has space for {free:,}."
            " Free some, or lower `draws`, `budget` or `record.coordinates`, or raise `record.thin`"
        )


def _has_answer(plan: Plan) -> bool:
    """Whether the folder holds an undamaged report of the experiment as it is now."""
    if not (plan.previous and plan.previous["finished"] and (plan.folder / REPORT).exists()):
        return False
    is_other_release = is_from_another_release(plan.previous)  # its runs may have other ids
    matches = plan.repeats_previous or (is_other_release and _has_same_text(plan))
    return matches and not any(damaged_outputs(plan.folder))


def check_folder(plan: Plan) -> None:
    """Refuse an experiment whose folder is the user's own, a paper's, or another file's."""
    file, name = plan.experiment.file, plan.experiment.name
    if not (nearest := nearest_existing(plan.folder)).is_dir():
        raise InputError(f"--results: {nearest} is not a folder")
    with within(file):
        owners.refuse_foreign(plan.folder)
        if _holds_a_paper(plan):
            raise InputError(f"name: {plan.folder} holds a paper's page; choose another `name`")
        if (other := _other_owner(plan)) and not (plan.repeats_previous and _has_same_text(plan)):
            raise InputError(
                f"name: {name!r} is also the name of {other}, whose results are in {plan.folder}."
                " Give this one another `name`, or another results folder"
            )


def _holds_a_paper(plan: Plan) -> bool:
    has_its_name = plan.experiment.name in (f"papers/{paper}" for paper in PAPERS)
    holds_an_experiment = plan.previous or owners.read_owner(plan.folder)
    return has_its_name and not holds_an_experiment and (plan.folder / REPORT).exists()


def _has_same_text(plan: Plan) -> bool:
    return bool(plan.previous and plan.previous["text"] == plan.experiment.text)


def _other_owner(plan: Plan) -> Path | None:
    """The other file that made this folder, if it still exists and still goes by this name."""
    owner, file = owners.read_owner(plan.folder), plan.experiment.file
    if not (owner and owner.file) or owner.file == owners.real_place(file):
        return None
    is_bundled = file.resolve().parent == bundled("config/papers").resolve()
    if is_bundled and owner.file.parts[-3:] == owners.real_place(file).parts[-3:]:
        return None  # the same paper's file, in another installation
    try:
        keeps_name = experiment_name(owner.file).casefold() == plan.experiment.name.casefold()
    except InputError:  # it may be half edited
        keeps_name = True
    return owner.file if keeps_name else None


def claim_folder(plan: Plan) -> None:
    """Record that a plan's folder is its file's. The caller holds the folder's lock."""
    check_folder(plan)  # again: another file may have taken it before we had the lock
    folder, file = plan.folder, plan.experiment.file
    owner, place = owners.read_owner(folder), owners.real_place(file)
    owners.open_ledger(folder)
    register(plan.results)
    if _other_owner(plan):  # an exact copy, which may use the folder but does not take it
        return
    is_older = not plan.previous or is_from_another_release(plan.previous)  # it may name no file
    if place not in (owner.file, Path(owner.last_seen)) if owner else is_older:
        # This may be the same file, moved and edited, or another study of the same name. In case
        # it is another, protect the earlier runs from `gc`.
        earlier = claimed_runs(folder) | (run_ids(plan.previous) if plan.previous else set())
        if dropped := earlier - run_ids(plan.manifest):
            backup = owners.shelve_claims(folder, earlier)
            say(
                f"{plan.experiment.name}: its folder was last run from"
                f" {owner.last_seen if owner else 'an unknown file'}, with {len(dropped)} other"
                f" runs. `gc` keeps them until you delete {backup}"
            )
    owners.write_owner(folder, file)
