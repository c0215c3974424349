import pytest
from hypothesis import given
from hypothesis import strategies as st

from headland.pipeline.access.links import (
    LINK_LIFETIME_S,
    InvalidLinkError,
    build_link_url,
    hash_route_name,
    verify_link,
)

KEY, FINDING_ID, NOW_S = b"k" * 32, "0123456789abcdef", 1_780_272_000.0
CODE = build_link_url("https://farm.example", KEY, "sam", NOW_S, FINDING_ID).removeprefix("https://farm.example/a/")


def test_a_link_names_its_finding_and_route_until_it_expires():
    assert verify_link(CODE, KEY, NOW_S + LINK_LIFETIME_S - 1) == (FINDING_ID, hash_route_name("sam"))
    with pytest.raises(InvalidLinkError, match="expired"):
        verify_link(CODE, KEY, NOW_S + LINK_LIFETIME_S)


@pytest.mark.parametrize("key", [None, b"", b"x" * 32])
def test_another_key_is_refused(key):
    with pytest.raises(InvalidLinkError, match="not valid"):
        verify_link(CODE, key, NOW_S)


@given(st.integers(0, len(CODE) - 1), st.text("Aa0-_=é", max_size=2))
def test_a_changed_link_is_refused(index, replacement):
    if (code := CODE[:index] + replacement + CODE[index + 1 :]) != CODE:
        with pytest.raises(InvalidLinkError, match="not valid"):
            verify_link(code, KEY, NOW_S)
