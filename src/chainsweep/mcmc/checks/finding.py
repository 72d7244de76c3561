"""The outcome of one check."""

from typing import Literal, NamedTuple

CHECKS_VERSION = 2  # raise it when a check could give another verdict


class Finding(NamedTuple):
    verdict: Literal["ok", "FAILED", "UNCLEAR", "skipped", "biased"]  # two in capitals are faults
    text: str
    bound: str = ""  # of a pass: how small a fault it could have seen, as a sentence
