import pytest

from reflexion_graph.tasks.writing.counting import count_sentences, count_words
from reflexion_graph.tasks.writing.rules import read_rule


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("It's well-known - really.", 3),
        ("灯塔很亮。", 4),
        ("用 Python 写", 3),
        ("등대가 밝다", 2),
        ("ประภาคารสว่าง", 4),
    ],
)
def test_words_are_counted_in_any_script(text, words):
    assert count_words(text) == words


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("One. Two! Three?", 3),
        ("Dr. J. Lee paid $3.50, e.g. at example.com.", 1),
        ('"Stop!" she said. "Why?" He left', 3),
        ("So did I. Then we left.", 2),
        ("# Title\n\n1. One\n2. Two\nand more.", 2),
        ("it works. ship it.", 2),
        ("灯塔很亮。船来了。", 2),
        ("", 0),
    ],
)
def test_sentences_are_counted(text, sentences):
    assert count_sentences(text) == sentences


def allowed(criterion, unit="word "):
    return [count for count in range(1, 6) if not read_rule(criterion)(unit * count)]


@pytest.mark.parametrize(
    "criterion",
    [
        "3 words or less",
        "Three words or fewer.",
        "Keep it under 4 words",
        "Keep the note to 3 words",
        "**At most 3 words**",
        "At most **3** words",
        "_At most 3 words_",
        "**Length:** no more than 3 words",
        "The story must not exceed 3 words",
        "Should not be longer than 3 words in total",
        "Do not exceed 3 words",
        "Max. 3 words",
        "3 words max",
        "Word limit: 3",
        "≤ 3 words",
        "1-3 words",
        "Word count: 1-3",
        "Keep your answer under 4\u00a0words!",
        "Keep it short: under 4 words",
    ],
)
def test_an_upper_limit_is_read_however_it_is_put(criterion):
    assert allowed(criterion) == [1, 2, 3]


@pytest.mark.parametrize(
    "criterion", ["3 words or more", "No fewer than 3 words", "Over 2 words", "Minimum 3 words"]
)
def test_a_lower_limit_is_read_however_it_is_put(criterion):
    assert allowed(criterion) == [3, 4, 5]


def test_sentences_and_paragraphs_can_be_limited():
    assert allowed("At most 3 sentences", "It is. ") == [1, 2, 3]
    assert allowed("Exactly two paragraphs", "It is.\n\n") == [2]


@pytest.mark.parametrize(
    "criterion",
    [
        "The title has at most 5 words",
        "Title: at most 5 words",
        "At most 5 words per line",
        "About 100 words",
        "Not under 5 words",
    ],
)
def test_a_limit_on_a_part_or_a_vague_one_is_left_to_the_judge(criterion):
    assert read_rule(criterion) is None


def test_feedback_says_how_chinese_was_counted():
    assert read_rule("At most 20 words")("灯" * 330).startswith("The text has 330 words, with each Chinese")
