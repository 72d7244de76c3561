"""A text file as a sheet: finding its rows, its comments and its separator."""

import csv
import re
from contextlib import suppress
from itertools import islice

import numpy as np

from chainsweep.errors import InputError
from chainsweep.experiment.tables.sheet import UNSEEN, Sheet, split
from chainsweep.experiment.tables.source import Source, check_size
from chainsweep.experiment.tables.spelling import EMPTY

_QUOTED = re.compile(r'"(?<![^\s,;|:]")(?:[^"]++|"")*+"')
_COMMENT = re.compile(r" *(##? |#$|# *[-=]{3})")
_OPENING_COMMENT = re.compile(r"#++(?![A-Z/0]+[!?]|N/?[AV]\b|.*[,;\t][-\d.])[^\W\d]")  # not #N/A
_DECIMAL_COMMAS = re.compile(r"([-+−]?\d++(\.\d{3})*+(,\d++)?([eE][-+]?\d++)?(\s++|$))++")
_THOUSANDS = re.compile(r"[-+−]?\d{1,3}(,\d{3})*(\.\d+)?")
_LETTER = re.compile(r"[^\W\deE]")  # but for an exponent's
_PADDING = ' \t\f\v\xa0\u3000\n"'
_INSPECTED_LINES = 10_000  # to find the separator
_QUOTED_EMPTY = EMPTY * 3  # which reads as the text EMPTY


def read_text(source: Source) -> Sheet:
    """Find a text file's rows and its separator, leaving out comments and blank or skipped rows."""
    lines, comments, stated = _lines(source)
    separator = source.separator or stated or _find_separator(lines, source.decimal)
    lines, counts = _join_rows(lines, separator)
    blank = separator + _PADDING
    kept = np.flatnonzero([bool(line.strip(blank)) or line == _QUOTED_EMPTY for line in lines])
    if not kept.size:
        raise InputError("holds no data")
    lengths = np.array(counts)[kept]
    check_size(len(kept), lengths.max())
    splitter = None if separator == " " else separator
    notes = {row: [part.strip() for part in line.split(splitter)] for row, line in comments.items()}
    places = kept + 1, np.arange(lengths.max()) + 1
    sheet = Sheet(np.array(lines, object)[kept], *places, lengths, separator, comments=notes)
    return sheet.marked(source.decimal)


def _join_rows(lines: list[str], separator: str) -> tuple[list[str], list[int]]:
    """Return the rows, which may have line breaks inside quotes, and how many entries each has."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip(" ") for line in lines]
    elif not any('"' in line for line in lines):
        return lines, [line.count(separator) + 1 for line in lines]
    rows, counts, first = list[str](), list[int](), 0
    reader = split([*lines, ""], separator)  # only an open quote takes in this last line
    with suppress(csv.Error):  # or it makes an entry that is too long
        for entries in reader:
            if first == len(lines):
                return rows, counts
            if reader.line_num > len(lines):
                break
            rows.append("\n".join(lines[first : reader.line_num]))
            counts.append(len(entries))
            first = reader.line_num
    raise InputError(
        f"row {len(rows) + 1}: a quotation mark is not closed within"
        f" {csv.field_size_limit():,} characters"
    )


def _lines(source: Source) -> tuple[list[str], dict[int, str], str | None]:
    """Return the lines with all but the table's blanked, the comments, and Excel's `sep=`."""
    try:
        text = source.file.read_text(encoding=source.encoding)
    except (UnicodeError, LookupError):
        text = "\0"
    if "\0" in text:
        raise InputError(
            f"not {source.encoding.removesuffix('-sig')} text; save it as UTF-8, or name its "
            "encoding, as in `encoding: cp1252` or `encoding: utf-16`"
        )
    check_size(text.count("\n"), 1)
    if not text.isascii():  # a non-breaking space is a space, unless it groups thousands
        text = re.sub(r"[\xa0\u202f](?!\d{3}(?!\d))", " ", text.removeprefix("\ufeff"))
    lines, comments, stated, begun = text.split("\n"), {}, None, False
    for i, line in enumerate(lines):
        if begun and "#" not in line and line != EMPTY:
            continue
        if not begun and (hint := re.fullmatch(r'"?sep=([,;\t |:])"?[,;\s]*', line, re.I)):
            lines[i], stated = "", hint[1]
        elif i < source.skip_rows:
            lines[i] = ""
        elif _COMMENT.match(line) or (not begun and _OPENING_COMMENT.match(line)):
            lines[i], comments[i + 1] = "", line.lstrip("# ")
        elif line == EMPTY and not source.skip_blank_rows:  # pandas' NaN in a single column
            lines[i] = _QUOTED_EMPTY
        else:
            begun = begun or bool(line.strip())
    return lines, comments, stated


def _find_separator(lines: list[str], decimal: str | None) -> str:
    """Return the mark that stands between entries in most lines."""
    inspected = "\n".join(islice(filter(None, lines), _INSPECTED_LINES))
    lines = _QUOTED.sub("q", inspected).split("\n")
    inner = [cut for line in lines if (cut := line.strip(" \t;,|"))]
    # Titles are at the top, so only the lower half is sampled.
    sample = [re.sub(r",\t+(?=[^\t])", ",", line) for line in inner[len(inner) // 2 :][:200]]
    common = [mark for mark in "\t;|, " if 2 * sum(mark in line for line in sample) > len(sample)]
    if common and common[0] in "\t;|":
        return common[0]
    if _commas_are_in_numbers(inner, decimal):
        return " " if " " in common else ";"
    if common:
        return common[0]
    last = next((line for line in reversed(lines) if line.strip(" \t;,|")), "")
    return next((mark for mark in ";,|\t" if mark in last), UNSEEN)  # empty columns beside it


def _commas_are_in_numbers(lines: list[str], decimal: str | None) -> bool:
    """Settle by `decimal`, or refuse, a file in which every comma might be part of a number."""
    if any(re.search(r"[^\W\d],\S|,[^\W\d]", line) for line in lines[:20]):
        return False  # the comma separates names
    example = next((line for line in lines if "," in line and not _LETTER.search(line)), None)
    spellings = {",": _DECIMAL_COMMAS, ".": _THOUSANDS}
    marks = [
        mark
        for mark, number in spellings.items()
        if all(number.fullmatch(line) or _LETTER.search(line) for line in lines)
    ]
    if example and marks and decimal not in marks:
        raise InputError(
            f"in {example!r:.40} a comma may separate columns or belong to a number; "
            f'add `separator: ","` for the first, or `decimal: "{marks[0]}"` for the second'
        )
    return bool(example and marks)
