import pytest

from reflexion_graph.engine.text.ranking import Ranking
from reflexion_graph.engine.text.words import words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't re-use max_size2!", ["don", "t", "re", "use", "max", "size2"]),
        ("Größe: cafe\u0301_au", ["grösse", "café", "au"]),
        ("किताब की", ["किताब", "की"]),
        ("检查API를", ["检", "查", "api", "를"]),
    ],
)
def test_a_text_is_split_into_words_in_any_script(text, expected):
    assert words(text) == expected


@pytest.mark.parametrize(
    ("query", "meant", "other"),
    [
        ("부산항", "부산항은 한국에서 가장 큰 무역항이다", "항공 산업 부문"),
        ("부산항에서", "부산항은 크다", "오늘 날씨"),
        ("ท่าเรือ", "ท่าเรือกรุงเทพอยู่ที่คลองเตย", "อเร่าทื"),
    ],
)
def test_a_word_is_found_with_whatever_is_joined_to_it(query, meant, other):
    assert Ranking([other, meant, "Something else"]).best(query, 1) == [1]
