import pytest

from reflexion_graph.evaluators.criteria import read_criteria


@pytest.mark.parametrize(
    ("rubric", "criteria"),
    [
        (
            "# Rubric\n\nThe story must:\n- [ ] be short,\n  and sweet\n2. rhyme\n---",
            ["be short, and sweet", "rhyme"],
        ),
        ("Rubric\r\n======\r\nShort\r\nRhymes", ["Short", "Rhymes"]),
        ("**Style:**\nAt most 9 words\n- Rhymes", ["At most 9 words", "Rhymes"]),
        ("| Criterion |\n|---|\n| Short |\n| Has a \\| b |\nRhymes", ["Short", "Has a | b", "Rhymes"]),
        (
            "Rubric:\n\n| # | Name | Rule | Weight |\n|-|-|-|-|\n| 1 | Length | Short | 50% |",
            ["Length: Short"],
        ),
        ("Name | Good | Poor\n--- | --- | ---\nTone | warm | cold", ["Tone (Good: warm; Poor: cold)"]),
        ("Matches /a|b/", ["Matches /a|b/"]),
    ],
)
def test_only_the_criteria_of_a_rubric_are_read(rubric, criteria):
    assert read_criteria(rubric) == criteria


@pytest.mark.parametrize(
    "rubric", ["", "| Criterion |\n|---|", "a\n" * 101, "a" * 100_001, 5, {"a": 1}], ids=range(6)
)
def test_a_rubric_that_is_empty_too_long_or_no_text_is_refused(rubric):
    with pytest.raises(ValueError, match="rubric"):
        read_criteria(rubric)
