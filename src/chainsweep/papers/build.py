"""A paper's page, figures and tables, from the results of its experiments."""

from collections import Counter
from pathlib import Path

from chainsweep.papers.claims import AGREES, CONTRADICTED, NOT_REPRODUCED, Claim, claims_table
from chainsweep.papers.ei_mala.paper import EI_MALA
from chainsweep.papers.lasso.paper import LASSO
from chainsweep.papers.study import Paper, Study
from chainsweep.prose import counted
from chainsweep.report.formatting import listed
from chainsweep.report.typesetting.page import Listing, Section, write_page
from chainsweep.store.manifests import read_manifest

PAPERS = {"lasso": LASSO, "ei_mala": EI_MALA}


def write_paper(name: str, folder: Path) -> None:
    paper = PAPERS[name]
    study = Study(folder, paper.experiments)
    statuses = {key: summary.status for key, summary in study.summaries.items()}
    lost = {key: int(status.isin(["failed", "pending"]).sum()) for key, status in statuses.items()}
    if any(lost.values()):
        causes = listed(f"{counted(count, 'run')} of {key}" for key, count in lost.items() if count)
        answer = f"No claim was judged, because {causes} failed or did not finish."
        sections = [Section("Incomplete", [answer, "The same command tries them again."])]
    else:
        answer, sections = _judge(paper, study)
    files = [Listing(key, read_manifest(folder / key)["text"]) for key in paper.experiments]
    sections.append(Section("Experiment files", files))
    write_page(folder, paper.title, sections, f"{paper.title}\n{answer}", paper.source)


def _judge(paper: Paper, study: Study) -> tuple[str, list[Section]]:
    topics = {title: list(topic) for title, topic in paper.topics(study).items()}
    claims = [part for parts in topics.values() for part in parts if isinstance(part, Claim)]
    counts = Counter(claim.verdict for claim in claims)
    verdicts = (f"{key}: {counts[key]}" for key in (AGREES, CONTRADICTED, NOT_REPRODUCED))
    tally = f"{len(claims)} claims checked. {'; '.join(verdicts).capitalize()}."
    sections = [Section("Claims", [tally, claims_table(claims)])]
    sections.append(Section("Assumed settings", [paper.assumed]))
    for title, parts in topics.items():
        sections.append(Section(title, [part for part in parts if not isinstance(part, Claim)]))
    contradicted = [
        f"  contradicted: {claim.statement}: {claim.paper.text}, against our {claim.ours.text}"
        for claim in claims
        if claim.verdict == CONTRADICTED
    ]
    return "\n".join([tally, *contradicted]), sections
