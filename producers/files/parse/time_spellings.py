"""Rewrite uncommon spellings of a time to the forms that timestamps.py parses."""

import re
from unicodedata import normalize

import polars as pl

_CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?(?: ?[AaPp][Mm])?"
# A pattern and its replacement, which is valid for both `re` and polars once `\\g<1>` becomes `${1}`.
_REWRITES = (
    (r"^((?:19|20)[0-9]{2}[01][0-9][0-3][0-9]+)[.,]0+$", r"\g<1>"),  # 202606010030.0, which is not Unix time
    (rf"^({_CLOCK}),? +([0-9]+[-/. ][0-9A-Za-z]+[-/. ][0-9]+)$", r"\g<2> \g<1>"),  # 13:30 15.05.2026
    (rf"^[A-Za-z]{{3}} ([A-Za-z]{{3}} +[0-9]+) ({_CLOCK}(?: [^ ]+)?) ([0-9]{{4}})$", r"\g<1> \g<3> \g<2>"),  # ctime
)
_COMPILED_REWRITES = [(re.compile(pattern), replacement) for pattern, replacement in _REWRITES]
_GROUPED_INTEGER = re.compile(r"^[0-9]{1,3}([,.'’ ][0-9]{3}){2,}([.,]0{1,2})?$")  # 202,606,010,030
_NOT_INTEGER_DIGITS = r"[.,]0{1,2}$|[^0-9]"
_EXPONENT_DATE = re.compile(r"^[12][.,][0-9]{7}[Ee]\+?0?7$")  # 1.9800101E+07; a shorter mantissa may be rounded
# YYMMDDhhmm[ss] from 2021. As Unix time, it would be after 2036 or before 1983.
_SHORT_YEAR_COMPACT = re.compile(r"^(2[1-9]|3[0-9])(0[1-9]|1[0-2])([0-2][0-9]|3[01])[0-2][0-9]([0-5][0-9]){1,2}$")
_SAMPLE_ROWS = 40


def normalize_time_text(text: str) -> str:
    text = normalize("NFKC", text)
    if _GROUPED_INTEGER.match(text):
        return re.sub(_NOT_INTEGER_DIGITS, "", text)
    for regex, replacement in _COMPILED_REWRITES:
        text = regex.sub(replacement, text)
    return text


def normalize_time_texts(texts: pl.Series) -> pl.Series:
    """Apply only the rewrites that the first _SAMPLE_ROWS texts need, so that common forms cost nothing."""
    raw_samples = list(filter(None, texts[:_SAMPLE_ROWS].to_list()))
    samples = [normalize("NFKC", text) for text in raw_samples]
    if samples != raw_samples:
        texts = texts.str.normalize("NFKC")
    if any(map(_GROUPED_INTEGER.match, samples)):
        digits = texts.str.replace_all(_NOT_INTEGER_DIGITS, "")
        return digits.zip_with(texts.str.contains(_GROUPED_INTEGER.pattern).fill_null(False), texts)
    if any(map(_EXPONENT_DATE.match, samples)):
        digits = texts.str.replace(",", ".").cast(pl.Float64, strict=False).round().cast(pl.Int64, strict=False)
        return digits.cast(pl.String).fill_null(texts)
    if len(samples) > 1 and all(map(_SHORT_YEAR_COMPACT.match, samples)):
        return "20" + texts
    for regex, replacement in _COMPILED_REWRITES:
        if any(map(regex.match, samples)):
            texts = texts.str.replace(regex.pattern, re.sub(r"\\g<(\d)>", r"${\1}", replacement))
    return texts
