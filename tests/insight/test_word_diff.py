from hypothesis import given, settings
from hypothesis import strategies as st

from wavetrail.insight.word_diff import edits, from_the_difference


def marked(old, new):
    return "".join(same + (f"[{taken}|{put}]" if taken or put else "") for same, taken, put in edits(old, new))


def test_text_with_spaces_changes_by_word():
    assert marked("The cat sat on the mat.", "The cart sat on the mat.") == "The [cat|cart] sat on the mat."
    assert marked("It will cost more.", "It will cost more soon.") == "It will cost more[| soon]."


def test_text_without_spaces_changes_by_character():
    assert marked("月球的引力造成潮汐", "月球的重力造成潮汐") == "月球的[引|重]力造成潮汐"
    assert marked("用 numpy 计算潮汐", "用 scipy 计算潮位") == "用 [numpy|scipy] 计算潮[汐|位]"
    assert marked("c2VjcmV0MTIz", "c2VjcmV0XTIz") == "c2VjcmV0[M|X]TIz"


def test_a_rewrite_is_not_marked_up():
    assert edits("Tides follow the Moon.", "Bread needs yeast, flour and time.") is None


def test_one_word_is_found_in_100_kb():
    old = " ".join(f"word{n}" for n in range(12_000))
    assert [edit[1:] for edit in edits(old, old.replace("word6000", "x"))] == [("word6000", "x"), ("", "")]


@settings(deadline=None)
@given(*[st.text("ab 月\n.\u0301\u200d", max_size=30)] * 2)
def test_the_edits_give_back_both_texts(old, new):
    old, new = (f"{side} and a long ending that both of the texts share {side}" for side in (old, new))
    found = edits(old, new)
    assert "".join(edit.same + edit.old for edit in found) == old
    assert "".join(edit.same + edit.new for edit in found) == new


def test_texts_that_open_alike_are_shown_from_where_they_part():
    assert from_the_difference("one two three four", "one two three five", context=4) == ("…four", "…five")
