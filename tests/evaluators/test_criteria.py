import csv
import io
import random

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
        ("criterion,weight\nAt most 80 words,1\nKind,1", ["At most 80 words", "Kind"]),
        ('Criteria\n"Short, ""kind"""\nRhymes', ['Short, "kind"', "Rhymes"]),
        ('[{"criterion": "Short", "points": 2}]', ["Short"]),
        ('{"rubric": ["Short", "Rhymes"]}', ["Short", "Rhymes"]),
        (
            "Short, kind\nUnder 1,000 words\n#tags are fine",
            ["Short, kind", "Under 1,000 words", "#tags are fine"],
        ),
        ("Has a title, description, and price\nShort", ["Has a title, description, and price", "Short"]),
        ("criterion, weight\nAt\xa0most 9 words, 2\nTotal, 2", ["At most 9 words"]),
        ('```json\n["Short"]\n```\n', ["Short"]),
        ("Tone\nNo jargon\n- Rhymes", ["No jargon", "Rhymes"]),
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


@pytest.mark.parametrize(
    ("rubric", "message"),
    [
        ("At most 80 words,1\nKind,2", "Column 2 of the rubric holds numbers"),
        ("Kriterium;Gewicht\nKurz;0,5", "Column 2 of the rubric holds numbers"),
        ("criterion,weight\nShort, kind,1", "more cells than its header"),
        ("criterion,weight\n", "0 criteria"),
        ('{"Short": 1, "Kind": 2}', "no list of criteria"),
    ],
)
def test_a_table_that_could_mean_two_things_is_refused(rubric, message):
    with pytest.raises(ValueError, match=message):
        read_criteria(rubric)


def test_unequal_weights_are_not_ignored_in_silence(caplog):
    read_criteria("criterion,weight\nShort,1\nKind,3")
    assert "weights are not used" in caplog.text


def test_a_sheet_gives_its_criteria_however_it_was_saved():
    chance = random.Random(0)
    pool = ["At most 1,000 words", 'Must include "a", "b"', "Warm; never cold", "Matches /a|b/", "Größe"]
    for _ in range(300):
        criteria = chance.sample(pool, chance.randint(1, 4))
        header = ["Criterion", *chance.sample(["#", "WEIGHT", "Max points", ""], chance.randint(1, 3))]
        header = [*header, "id"] if header[1:] == [""] else header
        chance.shuffle(header)
        cells = {"#": 1, "id": 1, "WEIGHT": "12,5 %", "Max points": 2, "": ""}
        rows = [header, *([cells.get(name, each) for name in header] for each in criteria)]
        rows.insert(chance.randrange(len(rows) + 1), chance.choice([[], [""] * len(header)]))
        title = chance.choice([[], [["Our rubric", ""]]])
        file = io.StringIO()
        quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(file, delimiter=chance.choice(",;\t"), quoting=quoting).writerows([*title, *rows])
        assert read_criteria(file.getvalue()) == criteria, file.getvalue()
