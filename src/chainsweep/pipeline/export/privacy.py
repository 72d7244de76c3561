"""What an archive must not give away: secrets, and the paths of this machine."""

import os
import re
from pathlib import Path

from chainsweep.errors import InputError

SECRET_NAME = re.compile(
    r"(^|/)\.[^./]"  # a hidden file or folder
    r"|(?<![a-z])(secret|credential|cred|password|passwd|token|(api|access|private).?key)s?(?![a-z])"
    r"|\.(pem|key|env|p12|pfx|keytab|kdbx)(\.|$)"
)
SECRET_TEXT = re.compile(
    r"""
    -----BEGIN[A-Z ]*PRIVATE[ ]KEY
    | ://[^\s/:@{}]+:[^\s/@{}$]+@                         # a password in a URL
    | \b(AKIA[0-9A-Z]{16}|(gh[pos]_|github_pat_|hf_|sk-|xox[bp]-)[\w-]{30,})  # issuers' prefixes
    | (?i:password|passwd|passphrase|pwd|_(pass|pw)|secret|token|(api|access|secret).?key|["']key)
      (["']?[ \t]*[:=]|(?<=[A-Z])["'],)[ \t]*             # a setting, or a variable's default,
      (?!["']?[\d.e+-]+["']?[\s,;)}])                     # whose value is no number,
      (["'][^\s"'{}]{6,}["']|(?P<bare>[^\s"'\[{]{6,}))    # but text
    """,
    re.VERBOSE,
)
SEARCHED = 1_000_000  # characters of a file; those that hold settings are far smaller
ABSOLUTE_PATH = re.compile(r"(?<![\w.:/)\]}])~?(/[\w.-]+){2,}")
ON_ANY_MACHINE = ("/usr/", "/bin/", "/dev/", "/proc/", "/etc/")


def refuse_secret(name: Path | None, file: Path) -> None:
    """Refuse a file that looks private, by its contents or by its `name` in the archive."""
    if sign := _secret_line(file) or (name and _secret_name(name, file)):
        raise InputError(
            f"the study reads {file}, which may hold a secret: {sign}. Take the secret from an"
            f" environment variable, or, if the file may be published, add --include {file}"
        )


def _secret_name(name: Path, file: Path) -> str:
    """A link's contents are packed, so the name of its target counts too."""
    real, folder = file.resolve(), file.parent.resolve()
    target = real.relative_to(os.path.commonpath([real, folder]))
    for path, sign in (name, "its name suggests one"), (target, f"it links to {real}"):
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", path.as_posix())  # as in clientSecret
        if SECRET_NAME.search(words.lower()):
            return sign
    return ""


def _secret_line(file: Path) -> str:
    """Only the line's number is given, since messages end up in logs."""
    with file.open(encoding="utf-8", errors="replace") as opened:
        text = opened.read(SEARCHED)
    for match in SECRET_TEXT.finditer(text):
        if not (match["bare"] and file.suffix == ".py"):  # where a value without quotes is code
            number = text.count("\n", 0, match.start()) + 1
            return f"line {number} looks like a password or key"
    return ""


def refuse_machine_paths(file: Path, text: str) -> None:
    """Refuse code, or an experiment, that spells out a place on this machine, even in a comment."""
    for number, line in enumerate(text.splitlines(), 1):
        for match in ABSOLUTE_PATH.finditer(line):
            top = os.path.expanduser("/".join(match[0].split("/")[:3]))  # noqa: PTH111
            if os.path.exists(top) and not top.startswith(ON_ANY_MACHINE):  # noqa: PTH110
                raise InputError(
                    f"{file}, line {number}: {match[0]} is a path on this machine. Make it relative"
                    " or remove it, and give `chainsweep run` again"
                )
