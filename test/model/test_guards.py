import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.model.guards import Guard, parse_guard, region_words, regions

names = st.from_regex(r"[/a-h][a-z0-9_./\[\] -]{0,12}[a-z\]]", fullmatch=True)
numbers = st.floats(allow_nan=False, allow_infinity=False)
guards = st.builds(Guard, names, numbers, st.booleans())


@given(guards)
def test_a_guard_and_its_opposite_read_back(guard):
    assert parse_guard(str(guard)) == guard == parse_guard(guard.words(holds=False))


@given(names, st.sampled_from(["<", ">", "<=", ">="]), numbers)
def test_either_side_may_hold_the_number(name, sign, number):
    mirrored = sign.translate(str.maketrans("<>", "><"))
    guard = parse_guard(f"{name}{sign}{number}")
    assert guard == parse_guard(f"  {number} {mirrored} {name} ")
    assert (number > guard.edge) == (sign in (">=", "<"))


@given(st.text() | st.text("<>=x1.e- n"))
def test_any_text_is_a_guard_or_a_clear_refusal(text):
    try:
        guard = parse_guard(text)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert parse_guard(str(guard)) == guard


@pytest.mark.parametrize(
    "text",
    [
        "",
        "v",
        "v = 0",
        "v => 0",
        "v =< 0",
        "v > nan",
        "v > inf",
        "1 > 0",
        "v > w",
        "0 < v < 1",
        "v" * 600 + ">0",
    ],
)
def test_malformed_guards_are_refused(text):
    with pytest.raises(InputError, match="must compare a signal with a number"):
        parse_guard(text)


few = st.builds(Guard, st.sampled_from("ab"), st.sampled_from([-1.0, 0.0, 2.5]), st.booleans())


@given(
    st.lists(few, unique=True, max_size=6),
    st.lists(st.sampled_from([-3, -1, 0, 1, 2.5]), min_size=2, max_size=2),
)
def test_every_point_lies_in_one_region(cuts, point):
    value = dict(zip("ab", point, strict=True))
    inside = [
        all(
            (low.edge if low else -np.inf) < value[signal] <= (high.edge if high else np.inf)
            for signal, (low, high) in region.items()
        )
        for region in regions(cuts)
    ]
    assert sum(inside) == 1


def test_regions_run_from_low_to_high():
    found = regions([parse_guard(text) for text in ("a > 1", "b >= 0", "a > -1")])
    assert [region_words(region) for region in found[:3]] == [
        "a <= -1 and b < 0",
        "a <= -1 and b >= 0",
        "a > -1 and a <= 1 and b < 0",
    ]
    assert [region_words(region) for region in regions([])] == ["always"]


def test_repeated_guards_and_too_many_regions_are_refused():
    with pytest.raises(InputError, match="given twice"):
        regions([parse_guard("v > 0"), parse_guard("v <= 0")])
    for many in ([Guard(f"s{k}", 0) for k in range(7)], [Guard("v", k) for k in range(100_000)]):
        with pytest.raises(InputError, match="more than 64 regions"):
            regions(many)
