"""Wording that messages and reports share."""


def counted(count: float, noun: str) -> str:
    """Write `1 row` or `1,200 rows`."""
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"
