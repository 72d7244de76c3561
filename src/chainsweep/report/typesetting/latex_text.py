"""Any text as ASCII that pdflatex prints with no package, and how wide it will be.

Widths are in em, and are those of Computer Modern or a little more. Most other fonts are narrower.
"""

import functools
import re
import unicodedata
from typing import NamedTuple

# pdflatex has no font for most scripts, so it prints the code point. XeTeX and LuaTeX try the font.
CODE_POINT = r'\def\U#1{\ifdefined\Umathchar\symbol{"#1}\else[U+#1]\fi}'
CODE_POINT_WIDTH = 6.0

_WIDTHS = {"il.,:;!'[]|": 0.28, "fj -": 0.34, "()rstI": 0.4, "cez?": 0.48, "0123456789ag/*$": 0.5}
_WIDTHS |= {'bdhknopquvxyJS_{}\\^~`"–†‡': 0.56, "mMΜ%#": 0.92, "WÆŒ∞—→←↔⇒": 1.03, "…": 1.35}
WIDTHS = {letter: width for letters, width in _WIDTHS.items() for letter in letters}
USUAL_WIDTH = 0.84

_GREEK = (
    "αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta ϑvartheta ιiota κkappa"
    " λlambda μmu µmu νnu ξxi πpi ρrho σsigma ςvarsigma τtau υupsilon φvarphi ϕphi χchi ψpsi ωomega"
    " ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega"
)
_SYMBOLS = (
    "≥geq ≤leq ±pm ∞infty ×times ≈approx ≠neq †dagger ‡ddagger ·cdot √surd ∇nabla ∂partial ∈in"
    " ∝propto ∼sim ℓell →rightarrow ←leftarrow ↔leftrightarrow ⇒Rightarrow ‖Vert ÷div"
)
_LETTERS = "ßss æae ÆAE œoe ŒOE øo ØO łl ŁL ıi …dots"
COMMANDS = (
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {letter: f"{{{letter}}}" for letter in "[*"}  # after \\ they would be read as its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"`": r"\`{}", '"': r"\texttt{\symbol{34}}", "‘": "{`}", "’": "{'}", "“": "{``}", "”": "{''}"}
    | {"–": "{--}", "—": "{---}", "−": "$-$", "°": r"$^\circ$", "′": "$'$"}
    | {word[0]: f"$\\{word[1:]}$" for word in f"{_GREEK} {_SYMBOLS}".split()}
    | {word[0]: f"\\{word[1:]}{{}}" for word in _LETTERS.split()}
    | dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))
)
ABOVE = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c",
        "`'^~=u.\"rHv",
        strict=True,
    )
)
BELOW = {"\u0323": "d", "\u0327": "c"}
IN_MATHS = {
    "\u0301": "acute",
    "\u0302": "hat",
    "\u0303": "tilde",
    "\u0304": "bar",
    "\u0308": "ddot",
}
SCRIPTS = {"<super>": "textsuperscript", "<sub>": "textsubscript"}
GLYPH = re.compile(".[\u0300-\u036f]*")  # a character with its combining accents


class Glyph(NamedTuple):
    source: str
    width: float


@functools.cache
def _glyph(letter: str) -> Glyph:
    base, *marks = list(unicodedata.normalize("NFD", letter))
    width = WIDTHS.get(base, USUAL_WIDTH)
    if letter in COMMANDS or (letter.isascii() and letter.isprintable()):
        return Glyph(COMMANDS.get(letter, letter), width)
    kind, *codes = unicodedata.decomposition(letter[0]).split() or [""]
    if kind in SCRIPTS and len(codes) == len(letter) == 1:
        plain = _glyph(chr(int(codes[0], 16)))
        return Glyph(f"\\{SCRIPTS[kind]}{{{plain.source}}}", plain.width + 0.1)
    source, above = COMMANDS.get(base, base), [mark for mark in marks if mark not in BELOW]
    if base.isalpha() and source[0] == "$" and len(marks) == 1 and marks[0] in IN_MATHS:
        return Glyph(f"$\\{IN_MATHS[marks[0]]}{source[1:]}", width)
    # TeX can put one accent above a letter and one below it.
    is_simple = len(above) <= 1 and len(marks) - len(above) <= 1 and {*above} <= ABOVE.keys()
    if source.isascii() and source.isalpha() and is_simple:
        for mark in sorted(marks, key=BELOW.__contains__):
            source = f"\\{(ABOVE | BELOW)[mark]}{{{source}}}"
        return Glyph(source, max(width, 0.56))
    return Glyph("".join(f"\\U{{{ord(part):04X}}}" for part in letter), CODE_POINT_WIDTH)


def _glyphs(text: str) -> list[Glyph]:
    letters = GLYPH.findall(unicodedata.normalize("NFC", text))
    # A pile of accents that has no command is spelled out one by one, so that a line can break.
    parts = ([*letter] if r"\U{" in _glyph(letter).source else [letter] for letter in letters)
    return [_glyph(letter) for part in parts for letter in part]


def escaped(text: str) -> str:
    """LaTeX that prints a line of text as it is."""
    return _source(_glyphs(text))


def _source(glyphs: list[Glyph]) -> str:
    """TeX would join two hyphens, quotes or commas into another mark, so they are kept apart."""
    return "".join(
        "{}" * (glyph.source == before.source and glyph.source in "-',") + glyph.source
        for before, glyph in zip([Glyph("", 0), *glyphs], glyphs, strict=False)
    )


@functools.lru_cache(4096)  # a long table repeats its words
def width(text: str) -> float:
    """How wide a line of text is, in em."""
    return sum(glyph.width for glyph in _glyphs(text))


def wrapped(text: str, room: float) -> list[str]:
    """The text as lines of LaTeX no wider than `room` em.

    A word is broken only if it is wider than a line, and at an underscore if one is near. Each line
    but the last ends in a space or in `\\allowbreak`, so joining them gives a paragraph that TeX
    can set in as few lines.
    """
    lines: list[str] = []
    line: list[Glyph] = []
    used = 0.0
    for word in text.split():
        if line and used + WIDTHS[" "] + width(word) > room:
            lines.append(_source(line) + " ")
            line, used = [], 0.0
        for glyph in _glyphs(" " * bool(line) + word):
            if line and used + glyph.width > room + 1e-9:
                joints = (at + 1 for at, each in enumerate(line) if each == _glyph("_"))
                cut = max((at for at in joints if 2 * at > len(line)), default=len(line))
                lines.append(_source(line[:cut]) + r"\allowbreak{}")
                line = line[cut:]
                used = sum(each.width for each in line)
            line.append(glyph)
            used += glyph.width
    return [*lines, _source(line)]
