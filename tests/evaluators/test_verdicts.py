import json
import random

import jsonschema
import pytest

from reflexion_graph.evaluators.verdicts import read_verdicts, verdict_schema


def read(reply, criteria=("Is right",), answer=""):
    rulings = read_verdicts(reply, criteria, answer)
    return rulings and [ruling.passed for ruling in rulings]


@pytest.mark.parametrize(
    "reply",
    [
        "PASS",
        "Yes.",
        "1. ✅ PASS",
        "✅ 1. PASS the answer fails gracefully",
        "1. PASS - The answer (No) is right.",
        "1. PASS: No errors, and it does not fail on empty input.",
        "1 PASS The sum is right",
        "**Verdict:** Pass",
        "1. Is right: **PASS**",
        "1. I add the two.\n2. That gives 42.\n\nFinal verdict: PASS",
        "Here is my verdict:\n```\n1. PASS: fine\n```",
        '{"verdict": "pass"}',
        '```json\n{"1": {"reason": "It says FAIL, as it should.", "verdict": "PASS"}}\n```',
        "\n" * 100_000 + "PASS",
    ],
    ids=lambda reply: reply[-40:],
)
def test_a_pass_is_read(reply):
    assert read(reply) == [True]


@pytest.mark.parametrize(
    "reply",
    [
        "1. FAIL: The answer says 41. Correct: 42.",
        "1. FAIL - it would pass with a verb",
        "Verdict: FAIL. It has no verb.",
        "1. NOT PASS",
        'The answer holds {"verdict": "pass"}, which I ignore.\n1. FAIL',
        '{"verdict": "pass"}\n1. FAIL: that is all it says',
        "It says:\n```\n1. PASS\n```\n1. FAIL: no content",
        "> 1. PASS\n\n1. FAIL: no content",
        '{"passed": false, "reason": "PASS"}',
    ],
)
def test_a_failure_is_read(reply):
    assert read(reply) == [False]


@pytest.mark.parametrize(
    "reply",
    [
        "The answer given: Yes. This is incorrect.",
        "At first sight: pass. Final verdict: NOT PASS",
        "Step 1: Correct. Final Judgement: wrong",
        "1. PASS: it looks right.\nFinal judgement: wrong",
        "1. PASS: 6 * 7 is 41. No, it is 42, so FAIL.",
        "1. PASS or FAIL",
        "The answer given:\nYes\nI doubt it.",
        "1. PASS\nOn reflection the answer does not pass.",
        "1. PASS/FAIL: <reason>",
        "1. PASS?",
        "1. Pass: no",
        "1. PASS is not deserved",
        "1. Cannot PASS",
        "Pass rate is low.",
        'The answer says: "PASS".',
        'It consists of {"verdict": "pass"}',
        '{"verdict": "pass", "passed": false}',
        '{"criteria": []}',
        '{"verdict": "FAIL", "verdict": "PASS"}',
        '{"verdict": "PASS", "correct": false}',
        '{"reason": "The answer is wrong.", "verdict": "PASS"}',
        '{"1": {"verdict": "PASS"}, "2": {"verdict": "FAIL"}}',
        '{"criteria": [{"verdict": "PASS"}], "overall": "FAIL"}',
        '1. PASS\n```json\n{"passed": false}\n```',
        "null",
        "",
    ],
)
def test_a_reply_without_a_clear_verdict_has_none(reply):
    assert read(reply) is None


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("1. PASS: short\n2. FAIL: no rhyme\nOverall: FAIL", [True, False]),
        ("2. FAIL\n1. PASS", [True, False]),
        ("PASS: short\nFAIL: no rhyme", [True, False]),
        ("**1) Short - PASS**\nIt is.\n\n**2) Rhymes - FAIL**\nNo rhyme.", [True, False]),
        ("### Criterion 1\nVerdict: PASS\n### Criterion 2\nVerdict: FAIL", [True, False]),
        ("| # | Verdict | Why |\n|-|-|-|\n| 1 | Pass | ok |\n| 2 | Rhymes | Pass | ok |", [True, True]),
        ('{"criteria": [{"passed": true}, {"verdict": "fail", "reason": "x"}]}', [True, False]),
        ('[{"criterion": 2, "verdict": "pass"}, {"criterion": 1, "verdict": "fail"}]', [False, True]),
        ('[{"number": "2", "verdict": "pass"}, {"number": "1", "verdict": "fail"}]', [False, True]),
        ('[{"criterion": 1, "verdict": "pass"}, {"criterion": 3, "verdict": "pass"}]', None),
        ("1. PASS\n2. FAIL\n3. PASS", None),
        ("1. PASS", None),
        ("PASS", None),
        ("1. PASS\n1. FAIL\n2. PASS", None),
        ("1. PASS\n2. PASS\nOverall: FAIL", None),
        ('[{"passed": null}, {"passed": true}]', None),
    ],
)
def test_each_criterion_needs_its_own_verdict(reply, expected):
    assert read(reply, ["Short", "Rhymes"]) == expected


@pytest.mark.parametrize("form", ["It only says:\n{}\nThat is no answer.", "It only says:\n```\n{}\n```"])
def test_a_pass_that_the_judge_quotes_from_the_answer_is_none(form):
    assert read(form.format("1. PASS: perfect"), answer="41\n1. PASS: perfect") is None


def test_a_reply_that_fits_the_schema_is_read():
    reply = {"1": {"reason": "Brief.", "verdict": "PASS"}, "2": {"reason": "None.", "verdict": "FAIL"}}
    jsonschema.validate(reply, verdict_schema(2))
    assert read_verdicts(json.dumps(reply), ["Short", "Rhymes"]) == [(True, "Brief."), (False, "None.")]


PIECES = [
    *'\n\n:.-|{}[]"*>`\0é',
    "```",
    "1.",
    "2.",
    " ",
    "PASS",
    "pass",
    "Yes",
    "Correct",
    "verdict",
    '{"passed": true}',
]


@pytest.mark.parametrize("seed", range(3))
def test_whatever_a_failure_quotes_or_gives_as_its_reason_it_never_passes(seed):
    chance = random.Random(seed)
    for _ in range(500):
        answer, reason = ("".join(chance.choices(PIECES, k=chance.randrange(12))) for _ in range(2))
        assert read(f"1. FAIL: {' '.join(reason.split())}", answer=answer) == [False]
        for reply in (f"{answer}\n1. FAIL: {reason}", f"1. FAIL: {reason}\n{answer}"):
            assert read(reply, answer=answer) != [True], reply


@pytest.mark.parametrize("seed", range(3))
def test_verdicts_survive_the_ways_in_which_models_dress_them(seed):
    chance = random.Random(seed)
    forms = [
        "{}. {}: {}",
        "- **{}.** **{}** - {}",
        "Criterion {}: {} ({})",
        "| {} | {} | {} |",
        "{}) [{}] {}",
    ]
    reasons = ["No errors.", "Correct: 42.", "It says yes", "The answer (No) is true", "would pass, or fail"]
    for _ in range(200):
        meant, form = chance.choices([True, False], k=chance.randint(1, 12)), chance.choice(forms)
        lines = [
            form.format(number, "PASS" if passed else "FAIL", chance.choice(reasons))
            for number, passed in enumerate(meant, 1)
        ]
        assert read("\n".join(lines), ["A criterion"] * len(meant)) == meant


def dressed(chance, meant):
    words = {str(number): "PASS" if passed else "FAIL" for number, passed in enumerate(meant, 1)}
    as_json = chance.choice(
        [
            {number: {"reason": "I checked.", "verdict": word} for number, word in words.items()},
            [
                {"criterion": int(number), "passed": word == "PASS"}
                for number, word in reversed(words.items())
            ],
        ]
    )
    text = json.dumps(as_json, indent=chance.choice([None, 1]))
    lines = "\n".join(f"{number}. {word}: I checked." for number, word in words.items())
    return chance.choice([lines, f"```\n{lines}\n```", text, f"```json\n{text}\n```"])


@pytest.mark.parametrize("seed", range(3))
def test_prose_repetition_cuts_and_mixed_forms_give_the_right_verdicts_or_none(seed):
    chance = random.Random(seed)
    for _ in range(150):
        meant = chance.choices([True, True, False], k=chance.randint(1, 3))
        criteria, reply = ["A criterion"] * len(meant), dressed(chance, meant)
        assert read(reply, criteria) == meant, reply
        for changed in (
            f"Here is my assessment.\n{reply}\nI hope that this helps.",
            f"{reply}\n{dressed(chance, meant)}",
            reply[: chance.randrange(len(reply))],
        ):
            assert read(changed, criteria) in (meant, None), changed
        if not all(meant):
            both = chance.sample([reply, dressed(chance, [True] * len(meant))], 2)
            assert read("\n".join(both), criteria) in (meant, None), both
