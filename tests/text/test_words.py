import pytest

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
