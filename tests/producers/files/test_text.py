"""The suggested --encoding decodes the file to the text that was saved."""

import gzip

import pytest

from headland.pipeline.errors import HeadlandError
from headland.producers.files.options import OptionRequiredError
from headland.producers.files.text import Text

HEADERS = [
    "time,air (°C)",
    "time,solar (W/m²)",
    "time,EC (µS/cm)",
    "Zeit;Gewächshaus",
    "Date;Température (°C);Humidité (%)",
    "Zeit;Bodenfeuchte (m³/m³);Strahlung (W/m²);EC (µS/cm);Fläche",
    "fecha;Año;Precipitación;Tª (ºC)",
    "time,°C,°C,°C,°C,m³/m³,m³/m³,W/m²,µS/cm",
]
ROW = "2026-04-13 23:00,1.5\n"


def read_text(path, encoding):
    return "".join(block for _, block in Text(path, encoding).iter_blocks())


def get_suggested_encoding(path, encoding="utf-8-sig"):
    with pytest.raises(OptionRequiredError, match="--encoding") as raised:
        read_text(path, encoding)
    return raised.value.guess.value


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("header", HEADERS)
def test_the_suggested_encoding_decodes_the_file(header, encoding, tmp_path):
    path = tmp_path / "farm.csv"
    for row_count in (1, 2, 3_000):
        text = f"{header}\n{ROW * row_count}"
        path.write_text(text, encoding, newline="\r\n")
        assert get_suggested_encoding(path) == encoding
        assert read_text(path, encoding) == text


def test_a_non_ascii_byte_after_the_first_block_is_detected(tmp_path):
    path = tmp_path / "farm.csv.gz"
    path.write_bytes(gzip.compress(f"time,air\n{ROW * 250_000}# Fühler ersetzt\n".encode("cp1252")))
    assert get_suggested_encoding(path) == "cp1252"


def test_utf_8_is_suggested_for_a_wrong_encoding_option(tmp_path):
    path = tmp_path / "farm.csv"
    path.write_text(f"{HEADERS[0]}\n{ROW}", "utf-8")
    assert get_suggested_encoding(path, "utf-16") == "utf-8"


def test_undetectable_bytes_raise_an_error_without_a_suggestion(tmp_path):
    path = tmp_path / "farm.csv"
    path.write_bytes(b"time,\x81\n")  # undefined in cp1252, and an odd length for UTF-16
    with pytest.raises(HeadlandError, match="--encoding") as raised:
        read_text(path, "utf-8-sig")
    assert not isinstance(raised.value, OptionRequiredError)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_the_encoding_is_detected_by_default(encoding, tmp_path):
    for header in HEADERS:
        (path := tmp_path / "farm.csv").write_text(text := f"{header}\n{ROW * 6_000}", encoding)
        assert read_text(path, None) == text
