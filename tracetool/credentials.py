"""Finds the secrets in a text: by their shape, or by the name that they are given.

Each pattern starts at a literal or at the start of a word, and scans no stretch twice, so the time
is linear. A text may have been clipped already, so a secret may end in an ellipsis.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain

from tracetool.lazy import regex

MASK = "***"
Span = tuple[int, int]
Finder = Callable[[str], Iterator[Span]]

# The prefixes that issuers put before the random part of a token.
DISTINCT_PREFIXES = (
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
    *("glpat-", "gloas-", "gldt-", "glrt-", "glrtr-", "glcbt-", "glptt-"),  # GitLab
    *("glft-", "glimt-", "glagent-", "glwt-", "glsoat-", "glffct-"),
    *("xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xapp-"),  # Slack
    *("AIza", "ya29.", "GOCSPX-"),  # Google
    *("sk_live_", "rk_live_", "whsec_"),  # Stripe
    *("wandb_v1_", "dckr_pat_", "dop_v1_", "AGE-SECRET-KEY-"),
)
# Ordinary names begin with these too.
COMMON_PREFIXES = (
    *("hf_", "api_org_", "nvapi-", "dapi"),  # Hugging Face, NVIDIA, Databricks
    *("sk-", "gsk_", "xai-", "r8_"),  # OpenAI and Anthropic, Groq, xAI, Replicate
    *("pypi-", "npm_", "AKCp", "hvs.", "hvb.", "hvr."),  # PyPI, npm, Artifactory, Vault
)
TOKEN_PREFIXES = DISTINCT_PREFIXES + COMMON_PREFIXES
# It follows no letter, unless that ends an escape such as `\n` or `%3D`.
WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nt])|(?<=%[0-9A-F]{2}))"
PREFIXED_TOKEN = regex(
    rf"{WORD_START}(?:{'|'.join(map(re.escape, TOKEN_PREFIXES))})"
    r"(?P<secret>[\w-]++(?:\.[\w-]{20,}+)*)(?P<clipped>…)?",
    re.ASCII,
)
MIN_TOKEN, MIN_CLIPPED_TOKEN = 20, 6
NAME_PART = regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
# Names are made of words. The runs of letters and digits in random text are shorter on average.
MAX_RANDOM_RUN = 3.5
LONG_RUN = regex(r"[A-Za-z0-9]{24}")

# What stands beside these shows them to be secrets. Each has the lower-case literals that it needs.
SHAPES = {
    # The password in a URL, which is no port and no image's tag.
    r"""://[^\s:/@]*+:(?!\d+[/…?])(?P<secret>(?:(?!://)[^\s"'<>])+)(?:@(?!sha256:)|(?=…))""": (
        "://",
    ),
    r"(?<![\w-])[\w-]++:(?P<secret>[^\s:@]++)@(?:tcp|unix)\(": ("@tcp(", "@unix("),
    # A token in place of a URL's user.
    r"://(?P<secret>[\w%-]{20,}+)(?::x-oauth-basic|:)?@": ("://",),
    r"(?i)(?:[?&;]|%26)(?:[a-z-]{1,12}-)?(?:sig|signature|hmac|jwt)(?:=|%3D)"
    r"(?P<secret>[\w%+/=~.-]+)": ("sig=", "signature=", "signature%", "hmac=", "jwt="),
    r"(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks)/(?P<secret>[\w/-]+)": (
        "hooks.slack",
        "/api/webhooks",
    ),
    r"\b(?i:bearer) (?P<secret>[\w+/=~.-]{16,})": ("bearer ",),
    r"(?<![\w-])(?P<secret>eyJ[\w-]{10,}+(?:\.[\w-]++\.?[\w-]*+|(?=…)))": ("eyj",),
    r"\b(?:AKIA|ASIA)(?P<secret>[A-Z0-9]{16}\b|[A-Z0-9]{4,15}(?=…))": ("akia", "asia"),
    r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----\s*+"
    r"(?P<secret>(?:(?!\s?-----END).)+)": ("private key",),
    r"""(?:\s-u ?|--(?:proxy-)?user[ =]|'(?:-u|--user)', )["']?[\w.@-]*+:(?!\d+\b)"""
    r"""(?P<secret>[^\s"'$]+)""": ("curl",),
    r"""\b(?:login|sshpass|mysql\w{0,8})\b[^\n|;&]{0,200}?[ ']-p(?: |', )?"""
    r"""(?P<secret>"[^"\n]+"|'[^'\n]+'|[^\s"'$-][^\s"']*)""": ("login", "sshpass", "mysql"),
    r"(?:::add-mask::|\b(?:wandb|swanlab) login (?:--\w+ )?)(?P<secret>[^\s$-]\S{7,})": (
        "::add-mask::",
        " login ",
    ),
}

# A line of a private key can be quoted without the key's first line. PEM's have 64 characters,
# OpenSSH's 70, and the last is padded.
KEY_LINE = regex(
    r"""(?m)^[ \t"']*+(?P<secret>[A-Za-z0-9+/]{64}(?:[A-Za-z0-9+/]{6})?"""
    r"""|(?=.*[0-9+/])[A-Za-z0-9+/]{10,69}==?)(?:\\n)?["',]*$"""
)

NAME_ENDINGS = (
    *("password", "passwd", "passphrase", "pass", "pwd", "secret", "credential", "credentials"),
    *("token", "key", "auth", "authorization", "cookie", "_pat"),
)
NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
# A name's end, and what leads to its value: `=`, `": "`, a flag's space, `', '` in a list.
ASSIGNMENT = regex(
    rf"(?i)(?:{'|'.join(NAME_ENDINGS)})(?<![^\w.?&-]key)(?<!^key)"
    r"(?P<suffix>(?-i:(?:_[A-Z0-9]{1,12}){1,2}))??"
    r"""(?P<link>(?:\\?["']\]?)? {0,40}(?:=>|:=|=(?!=)|:(?!:)) {0,40}|["'], | |>)"""
)
ALWAYS_SECRET = regex(
    r"(?i)(?:pass(?:word|wd|phrase)|secret|authorization|(?-i:Cookie)"
    r"|(?:api|secret|access|private|account|signing|encryption|auth|license|master)[_-]?key"
    r"|(?:api|access|auth|refresh|session|security|private|hf|hub)[_-]?token)$"
    r"|(?-i:^--token$|_PASS$|_PWD$|^Pwd$|^(?!.*(?:PAD|[BE]OS|UNK|SEP|CLS|MASK)_)[A-Z_]*TOKEN$)"
)
# These name ordinary things too, so the value must look like a secret.
MAYBE_SECRET = regex(r"(?i:token|credentials?|(?:\b|_)(?:auth|pwd)|[_-]pass)$|_PAT$")
KEY = regex(r"(?i)(?!.*(?:cache|hash|public|pub|primary|object|idempotency)[_-]?key)[\w-]*key$")
# `PASSWORD_FILE` is about a secret, and `PASSWORD_PROD` is one.
ABOUT_A_SECRET = regex(
    r"_(?:FILE|PATH|DIR|NAME|IDS?|UR[LI]|ARN|TYPE|MODE|LEN|LENGTH|SIZE|COUNT|LIMIT|TTL|HEADER)$"
)
OPENING = regex(
    r"""(?:0x[0-9a-f]+ (?=")|[bru](?=["']))?(?P<quote>\\?["'])?"""
    r"(?P<scheme>(?i:basic|bearer|token|digest|negotiate|ntlm|oauth|apikey|aws4-hmac-sha256) )?"
)
# It ends at white space, before the next `&name=`, or before the punctuation that closes it.
BARE_VALUE = regex(r"""(?:(?![&;,] ?[\w-]{1,40}=|[,;)\]}"']{1,8}(?:\s|$)|["'][,:]|</|\\r\\n)\S)+""")
QUOTED_VALUE = {
    '"': regex(r'(?:[^"\\\n]|\\.)++'),
    "'": regex(r"(?:[^'\\\n]|\\.)++"),
    '\\"': regex(r'(?:(?!\\").)++'),
    "\\'": regex(r"(?:(?!\\').)++"),
}
REST_OF_HEADER = regex(r"""[^\n"']+""")
# A value is judged by this many characters.
SAMPLE = 80
# Constants, pointers, variables, placeholders, paths and the next flag.
NO_VALUE = regex(
    r"(?i)(?:none|null|nil|true|false|yes|no|str|bytes|[01]|\*+|0x[0-9a-f]{1,12}|%s)$"
    r"|\$[{(]|(?-i:\$[A-Z_]+$)|\{[\w.]*\}?$|<[a-z_-]+>?$|[\[({](?:$|['\"]|masked|secure|redacted)"
    r"|(?:~|\.\.?|(?-i:/[a-z]+))/[\w./-]+$|--"
)
CALL = regex(r"[A-Za-z_][\w.]*(?:(?:::|->)\w+)*[(\[]|[a-z_]+(?:(?:\.|->)[a-z_]+)+$")
WORD = regex(r"[A-Za-z][a-z_-]*[.:]?$|[A-Z_]+$")
PROSE_WORDS = ("is", "was", "or", "and", "to", "must", "option", "flag", "argument", "requires")
ANYTHING = regex("")
OPAQUE = regex(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.~:%-]{8,}…?$|[A-Za-z0-9]{24,}…?$")
RANDOM_KEY = regex(r"(?=.*\d)[\w+/-]{0,20}[A-Za-z0-9+]{16}[\w+/=-]*…?$")
DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"000000000")


def masked(text: str) -> str:
    """The text with `***` in place of each secret."""
    return masked_texts([text]).get(text, text)


def masked_texts(texts: Collection[str]) -> dict[str, str]:
    """The masked form of each text that holds a secret."""
    spans: dict[str, list[Span]] = {}
    # Most of a dump's texts differ only in their numbers, and are searched once for all.
    alike = defaultdict(list)
    for text in texts:
        alike[_outline(text)].append(text)
    for find, outlines in _suspects(alike):
        for text in chain.from_iterable(map(alike.__getitem__, outlines)):
            if found := list(find(text)):
                spans.setdefault(text, []).extend(found)
    return {text: _without(text, found) for text, found in spans.items()}


def _suspects(outlines: Collection[bytes]) -> Iterator[tuple[Finder, Iterable[bytes]]]:
    """Each finder, with outlines of the texts that it may find a secret in."""
    whole = b"\n".join(outlines)
    # A pattern is compiled only if one of its literals is there, and run only where that is.
    for find, literals in FINDERS:
        if present := list(filter(whole.__contains__, literals)):
            yield find, {other for literal in present for other in outlines if literal in other}
    yield _key_lines, [outline for outline in outlines if KEY_LINE.search(outline.decode())]


def _outline(text: str) -> bytes:
    """In lower case and with each digit 0. A text that holds a literal holds its outline."""
    return text.lower().encode(errors="replace").translate(DIGITS_AS_ZERO)


def _without(text: str, spans: list[Span]) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _shape(pattern: str) -> Finder:
    compiled = regex(pattern)
    return lambda text: (match.span("secret") for match in compiled.finditer(text))


def _prefixed_tokens(text: str) -> Iterator[Span]:
    for match in PREFIXED_TOKEN.finditer(text):
        least = MIN_CLIPPED_TOKEN if match["clipped"] else MIN_TOKEN
        is_distinct = match[0].startswith(DISTINCT_PREFIXES)
        if len(match["secret"]) >= least and (is_distinct or _is_random(match["secret"])):
            yield match.span("secret")


def _key_lines(text: str) -> Iterator[Span]:
    for match in KEY_LINE.finditer(text):
        line = match["secret"]
        if min(sum(map(str.isupper, line)), sum(map(str.islower, line))) >= len(line) / 8:
            yield match.span("secret")


def _is_random(text: str) -> bool:
    """True for a token's body, and false for a name such as `hub_download_with_retries_v2`."""
    if LONG_RUN.search(text):
        return True
    parts = NAME_PART.findall(text)
    return sum(map(len, parts)) < MAX_RANDOM_RUN * len(parts) and not text.islower()


def _named_values(text: str) -> Iterator[Span]:
    position = 0
    while assignment := ASSIGNMENT.search(text, position):
        position = assignment.start("link")
        if span := _secret_value(text, assignment):
            yield span
            position = span[1]


def _secret_value(text: str, assignment: re.Match[str]) -> Span | None:
    """Where the value stands, if its name and its looks make it a secret."""
    link, end = assignment["link"], assignment.start("link")
    head = text[max(end - SAMPLE, 0) : end]
    lead = head.rstrip(NAME_CHARACTERS)
    name, before = head[len(lead) :], lead[-1:]
    is_argument = name.startswith("--") or lead.endswith("ENV ")
    is_assigned = "=" in link or ":" in link or (before, link) == ("<", ">")
    if not (is_assigned or (is_argument and link != ">")) or ABOUT_A_SECRET.search(name):
        return None
    if not (looks := _looks_of_secret(name.removesuffix(assignment["suffix"] or ""), before)):
        return None
    opening = OPENING.match(text, assignment.end())
    assert opening
    start = opening.end()
    # A shell's trace quotes the whole of `NAME=a value`.
    quote = opening["quote"] or (before if link == "=" and before in QUOTED_VALUE else None)
    is_header = opening["scheme"] or name.endswith("Cookie")
    extent = QUOTED_VALUE[quote] if quote else REST_OF_HEADER if is_header else BARE_VALUE
    sample = extent.match(text, start, start + SAMPLE)
    if not sample or NO_VALUE.match(sample[0]) or not looks.match(sample[0]):
        return None
    if not quote and not opening["scheme"] and _is_code_or_prose(lead, name, link, sample):
        return None
    if opening["scheme"] and "=" not in sample[0].partition(" ")[0].rstrip("="):
        extent = BARE_VALUE
    return (extent.match(text, start) or sample).span()


def _looks_of_secret(name: str, before: str) -> re.Pattern[str] | None:
    """What a value of this name must match to be a secret. None if it never is one."""
    if ALWAYS_SECRET.search(name) or (name == "token" and before in ("?", "&")):
        return ANYTHING
    if MAYBE_SECRET.search(name):
        return OPAQUE
    return RANDOM_KEY if KEY.match(name) else None


def _is_code_or_prose(lead: str, name: str, link: str, value: re.Match[str]) -> bool:
    """True for `password=args.password`, `login(token=token)` and `bad password: try again`."""
    word, after = value[0], value.string[value.end() : value.end() + 1]
    if name.startswith("--"):
        return word in PROSE_WORDS or (word.isupper() and word.lower() in name.replace("-", "_"))
    if link in (">", " ") or (link == "=" and name.isupper()):
        return False
    if CALL.match(word):
        return True
    if not WORD.match(word):
        return False
    if link == "=":
        return after in (",", ")") and not word.istitle()
    # A line of YAML or of an INI file holds nothing else.
    is_setting = not lead.rpartition("\n")[2].strip(" \t-") and after in ("", "\n")
    is_setting |= name.isupper() and after in (",", "]", "}")
    return not is_setting or word.lower().endswith(NAME_ENDINGS)


# Each with the outlines of the literals of which it needs one.
FINDERS: list[tuple[Finder, list[bytes]]] = [
    *((_shape(pattern), [*map(_outline, literals)]) for pattern, literals in SHAPES.items()),
    (_prefixed_tokens, [*map(_outline, TOKEN_PREFIXES)]),
    (_named_values, [*map(_outline, NAME_ENDINGS)]),
]
