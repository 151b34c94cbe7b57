import asyncio
import random
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from types import SimpleNamespace

import pytest

from benchmarks.replays import answers as replay_answers
from reflexion_graph import chain_of_thought, create_reflexion_agent, exact_match, f1
from reflexion_graph.engine import extras
from reflexion_graph.tasks.questions.answers import best_score, same_answer
from reflexion_graph.tasks.questions.final_answer import split_reply
from reflexion_graph.tasks.questions.matching import formulas
from reflexion_graph.tasks.questions.matching.compare import kind_of
from reflexion_graph.testing import ScriptedModel

# For each reference: the replies that pass, and the replies that fail.
CASES = {
    '{"mood": "calm", "rush": true, "ids": [1, 2]}': (
        [
            '{"ids":[1,2.0],"rush":true,"mood":"Calm"}',
            'Here it is:\n```json\n{"rush": true,\n\n "mood": "calm", "ids": [1, 2]}\n```',
            'Not {"mood": "sad"}.\nAnswer: {"rush": true, "mood": "calm", "ids": [1, 2]}',
        ],
        [
            '{"mood": "calm", "rush": 1, "ids": [1, 2]}',
            '{"mood": "calm", "rush": "true", "ids": [1, 2]}',
            '{"mood": "calm", "rush": true, "ids": [2, 1]}',
            '{"mood": "calm", "rush": true, "ids": [1, 2], "more": 0}',
            '{"mood": "calm", "rush": true, "ids": [1, 2]',
            '{"mood": "sad"} or {"mood": "calm", "rush": true, "ids": [1, 2]}',
        ],
    ),
    '[{"a": 1, "b": 2}]': (['```json\n[{"b": 2, "a": 1}]\n```'], ['[{"a": 2, "b": 1}]']),
    "(B)42": (["42", "B", "(B) 42", "The answer is 42.0."], ["43", "C", "(C) 42", "B or C", "42 or 43"]),
    "(C) A dog": (["A dog", "c", "Answer: the dog"], ["A", "A cat"]),
    "(B) and (C)": (["(B) and (C)"], ["B"]),
    "plan_a": (["plan_a", "Plan A.", "**plan a**"], ["plan", "plan b"]),
    "19": (["9 + 10 = 19"], ["17 = 19", r"$\boxed{19}^2$"]),
    "6 km": (["6 kilometres", "6"], ["6 km per hour", "6 km/h"]),
    "125": (["125.0", "+125", "１２５"], ["12.5", "1,25", "1 25", "1250", "125k", "125x", "A125"]),  # noqa: RUF001
    "-7": (["\u22127", "-$7", "$-7$", "negative 7", "x = -7"], ["7", "3-7", "--7"]),
    "7": (
        ["seven", "Answer:\n- 7", "It is 7 - a prime."],
        ["-7", "COVID-7", "7 and a half", "seven hundred", "7 million", "0.7", ".7"],
    ),
    "12": (
        ["24/2", "1 dozen", "12 cm^2", "12 m/s", "12°"],
        ["1/2", "1.2", "1:2", "12:30", "12-13", "12^2", r"12\pi", r"\sqrt{12}"],
    ),
    "46": (
        ["$46.00", r"\$46", "46 dollars", r"$\$46$", "The total for 3 shirts is $46.", "USD 46"],
        ["$4.6", "$46 or $47"],
    ),
    "3.50": (["3.5", "7/2", "3 1/2", "3½", r"3\frac{1}{2}"], ["350", "3.05", "31/2"]),
    "12400": (
        [r"$\boxed{12{,}400}$", "12,400", r"12\,400", "1.24e4", r"1.24 \times 10^4", "12.4 thousand"],
        ["12.400", "12, 400"],
    ),
    "64": (
        [
            "So the answer is 64, all told.",
            "64\n\nThat is 8 times 8.",
            "Sure! There are 8 rows of 8. The board has 64 squares.\n\nLet me know if you need 1 more.",
            "8 * 8 = 64",
            "With 8 rows, it has **64** squares in 2 colours.",
            "Answer: 64 (8 rows of 8)",
            "Answer: 64, because 8 rows have 8 each",
            "The answer is 64, not 32.",
            "The answer is 63. Wait, I missed one. The answer is 64.",
            "### Final Answer\n\n\\[\n64\n\\]",
            "**Final Answer:** 64",
            "**Answer: 64**",
            "8 x 8 = <<8*8=64>>64\n#### 64",
            '```json\n{"reasoning": "8 by 8", "answer": "64"}\n```',
            '{"answer": 64, "confidence": 0.9}',
            "<answer>64</answer>",
            "Final Answer: The final answer is $64$. I hope it is correct.",
            "8乘8。答案是64。",
            "Action: Finish[64]",
            "\\boxed{64}\n\nAnswer: 64",
            "It is $\\boxed{64}$ and that uses all 8 rows of the board.",
            "Answer: $2^6$",
            "Answer: Let's count the rows.\n\nThere are 8 of 8. So there are 64.",
            "### Final Answer\nThe 8 rows hold all of the 64 squares.\n\nAnswer: 64",
        ],
        [
            "64 or 65",
            "Answer: 63 or 64",
            "Answer: 63, 64",
            "Answer: 64 (or 65)",
            "Answer: 64\nOr maybe 65.",
            "Answer: 63\nAnswer: 64",
            "63\n64",
            "64\n63",
            r"\boxed{63} or \boxed{64}",
            r"\boxed{63}, \boxed{64}",
            r"$\boxed{64}$ or $65$",
            "The answer is 63. Or the answer is 64.",
            "The answer is 63 or the answer is 64.",
            "If one is lost, the answer is 63. Otherwise the answer is 64.",
            "The answer is 64. It could also be 65.",
            "The answer is 64.\n\nWait, no, it is 65.",
            "It is 63. Or perhaps 64.",
            "x = 63, x = 64",
            "between 60 and 64",
            "The answer is not 64.",
            "It can't be 64.",
            "64 is wrong",
            "more than 64",
            "I first got 64.\nAnswer: 32",
            "64 + 1 = 65",
            "Answer: 64 - 1",
            "",
        ],
    ),
    "50%": (["50", "0.5", "50 percent", r"50\%"], ["5%", "0.5%", "$50"]),
    "5 km": (["5", "5km", "5 kilometres"], ["5 m", "5 miles", "50 km"]),
    "$5": (["5 dollars", "5"], ["€5", "5 cents"]),
    "40_9": (["40_{9}", "40"], ["40_8"]),
    "02134": (["Answer: 02134"], ["2134"]),
    "3 Idiots": (["3 idiots."], ["3"]),
    "A": (
        ["(A)", "a", "A.", "Option A", r"$\boxed{\text{A}}$", "A is correct."],
        ["the", "A dog", "A+", "A or B", "A, B", "A/B", "A and C", "AB", "Not (A)", "A is wrong"],
    ),
    "B": (
        [
            "B) Paris",
            "B. Paris",
            "B: Paris",
            "[B]",
            "The correct option is B.",
            "**B**\n\nA is in Italy, after all.",
            "(B), because (A) is in Italy",
            "Paris (B)",
            "I would choose B.",
        ],
        [
            "(A) Rome or (B) Paris",
            "(B) Paris or (A) Rome",
            "Answer:\nB) Paris\nC) Lyon",
            "B) Paris, C) Lyon",
            "Paris",
            "A) B. B. King",
            "The answer is B. Actually, it is C.",
        ],
    ),
    "(C)": (
        ["**(C) The bus.**", "C", "(C) A and B", "That matches option (C)."],
        ["C++", "C#", "(D) Vitamin C"],
    ),
    "yes": (
        ["Yes.", "Yes, both are American.", "Yes, there is no difference.", "So the answer is **yes**."],
        ["No", "Yes and no", "yes/no", "Yesterday"],
    ),
    "no": (["No, he lies."], ["No one knows.", "There is no way to tell."]),
    "False": (["The statement is false."], ["It is not false.", "True or False"]),
    "2024-03-05": (
        [
            "March 5, 2024",
            "5th of March 2024",
            "It opened on Tuesday, 5 Mar. 2024.",
            "2024/3/5",
            "2024年3月5日",
        ],
        [
            "May 3, 2024",
            "March 2024",
            "March 5",
            "03/05/2024",
            "March 5, 2024 or March 6, 2024",
            "4 or 5 March 2024",
            "before March 5, 2024",
            "20240-3-05",
        ],
    ),
    "06/19/2018": (["19 June 2018", "6/19/2018"], ["06/19/2019"]),
    "22 November": (["November 22nd"], ["22", "22 November 1963"]),
    r"\frac 59": ([r"Answer: \(\frac{5}{9}\)", "5/9", r"\dfrac{10}{18}"], ["0.56", "59", r"-\frac{5}{9}"]),
    "x > 3": (["3 < x", "$x>3$"], ["x < 3", "x >= 3", "3"]),
    r"2\sqrt{3}": (
        ["2√3", "2*sqrt(3)", r"The side is $\sqrt{12}$.", r"\boxed{2\sqrt3 \text{ cm}}"],
        ["3.46", r"3\sqrt{2}", r"2\sqrt{3} or 3", r"2\sqrt{3}h"],
    ),
    "x^2 - 1": (["(x-1)(x+1)", "x² - 1", "x**2 - 1"], ["x^2 + 1", "x^{21}"]),
    "(3,4]": ([r"$\left( 3, 4 \right]$"], ["(3,4)", "34"]),
    "1,-2": (["-2, 1", r"$\boxed{1}$ and $\boxed{-2}$"], ["1", "1, 2"]),
    "10^{-20}": (["1/10^{20}"], [r"2 \cdot 10^{-20}"]),
    "Great Britain": (["Great Britain\n\nThat is where the firm began."], ["Britain"]),
    "D": (
        [
            "(D) I and II only",
            "D) O(n)",
            "(D) Both (A) and (B)",
            "4. **Correct answer**: It is the last one.\n\nAnswer: D",
        ],
        ["D C", "(D) (C)", "D) Oslo and C) Bergen", "D. Oslo\nC. Bergen", "D, but it could be C."],
    ),
    "2": (["Total for 3 shirts: 2", "2 m"], ["±2", "f(2)", "2 x", "x^{2}", "twenty-two"]),
    r"2x + 3 \text{ meters}": (["3 + 2x"], ["2x + 3 xy", "2x + 3 is wrong"]),
    "18": (
        [
            "Answer - 18",
            "১৮",
            "Answer: 18\nConfidence: 90%",
            "She makes **$18** a day.\n\nHere is how:\n1. She sells 9 eggs for $2.",
            "17.8 ≈ 18",
        ],
        [
            "Is it 18?",
            "I cannot tell whether it is 18.",
            "**18**, 19",
            "-**18**",
            "**18** million",
            r"-\boxed{18}",
            "It is 17; it is 18",
            "Some say the answer is 18. However, the total is 19.",
        ],
    ),
    "E": (
        [
            'The answer is "E".',
            "Correct option: E",
            "答案是E。",
            "(A) is wrong.\n(B) is wrong.\n(E) is correct.",
        ],
        ["A) Rome\nB) Oslo\nE) Bern"],
    ),
    "5 m": (["5 metres"], ["5 m^2"]),
    "a && b": (["A && B"], ["a || b"]),
    "C++": (["c++."], ["C#", "C"]),
    "O-": (["o-"], ["O+", "O"]),
    "12:30": (["12:30."], ["1230", "1:230"]),
    "Python 3.11": (["python 3.11."], ["Python 31.1"]),
    "三年": (["三年。", "答案\uff1a三年"], ["三", "十三年"]),
    "काम": (["काम।"], ["कम"]),
    "] >": (["So the answer is ] >."], [">", ") >"]),
    "Solheim": (
        [
            "The  Solheim!",
            "“Solheim”",
            "The builder was **Solheim**.",
            "Answer: Solheim. The harbour's history says so.",
            "Solheim\n\nHe built it in the year 1871.",
            r"\boxed{\text{Solheim}}",
        ],
        [
            "Ingrid Solheim",
            "Solheim or Berg",
            "Solheim, Berg",
            "Solheim\nBerg",
            "Berg\nSolheim",
            "It was not **Solheim**.",
            "Answer: Solheim. Or maybe it was Berg.",
        ],
    ),
    "J. R. R. Tolkien": (["Answer: J. R. R. Tolkien."], ["J."]),
    "the Cold War (1947\u201391)": (["Cold War, 1947-91"], ["Cold War"]),
    "It stops. Then it starts because it must.": (
        ["it stops; then it starts because it must"],
        ["It stops."],
    ),
}


def trial(reference, reply, evaluator=None, **options):
    agent = create_reflexion_agent(
        ScriptedModel([reply]), evaluator=evaluator or exact_match(), max_trials=1, **options
    )
    return agent.invoke({"task": {"prompt": "?", "reference": reference}})["trials"][0]


def both_ways(reply, reference):
    """The verdicts on the whole reply, and on the answer that `chain_of_thought` takes from it."""
    return {bool(same_answer(text, reference)) for text in (reply, split_reply(reply)[1])}


@pytest.mark.parametrize("reference", CASES)
def test_a_right_answer_passes_however_it_is_written(reference):
    assert [reply for reply in CASES[reference][0] if both_ways(reply, reference) != {True}] == []


@pytest.mark.parametrize("reference", CASES)
def test_a_wrong_answer_and_two_answers_fail(reference):
    assert [reply for reply in CASES[reference][1] if both_ways(reply, reference) != {False}] == []


@pytest.mark.parametrize(
    "reference",
    ["C++", "B-52", "R2-D2", "N/A", "1947-91", "1.2.3", r"C:\Users", "AT&T", "Romeo + Juliet", "1990s"],
)
def test_a_name_with_symbols_is_a_text_and_needs_no_extra(reference):
    assert kind_of(reference) == "text"


def test_chain_of_thought_takes_the_boxed_value_as_its_answer():
    reply = "4 * 4 = 16.\n\nThe final answer is: $\\boxed{16}$"
    assert trial("16", reply, actor=chain_of_thought())["answer"] == "16"


FRAMES = [
    "{}",
    "Answer: {}",
    "So the answer is {}.",
    "Add 3 and 4.\n\n$\\boxed{{{}}}$",
    "**{}**",
    "She has {} apples.",
]


def test_changing_a_digit_a_sign_or_a_decimal_point_never_passes():
    chance = random.Random(0)
    for _ in range(300):
        digits = "".join(chance.choices("123456789", k=chance.randint(2, 18)))
        point, other_point = chance.sample(range(1, len(digits) + 1), 2)
        sign, other_sign = chance.sample(["", "-"], 2)
        at, frame = chance.randrange(len(digits)), chance.choice(FRAMES)
        other_digits = digits[:at] + chance.choice("0123456789".replace(digits[at], "")) + digits[at + 1 :]

        def written(sign, digits, point):
            return f"{sign}{int(digits[:point]):{chance.choice(['', ','])}}.{digits[point:]}".rstrip(".")

        reference = written(sign, digits, point)
        assert same_answer(frame.format(written(sign, digits, point)), reference)
        for changed in (
            (other_sign, digits, point),
            (sign, other_digits, point),
            (sign, digits, other_point),
        ):
            assert not same_answer(frame.format(written(*changed)), reference)


def test_two_answers_never_pass_in_either_order():
    chance = random.Random(1)
    for _ in range(300):
        pair = chance.choice(
            [
                ("17", "23"),
                ("B", "D"),
                ("(A)", "(C)"),
                ("Oslo", "Bergen"),
                ("yes", "no"),
                ("1 May 2020", "2 May 2020"),
            ]
        )
        frame = chance.choice(FRAMES)
        between = chance.choice([" or ", ", ", " and ", ", or maybe ", *["\n"] * frame.endswith("{}")])
        reply = frame.format(between.join(pair))
        assert not same_answer(reply, chance.choice(pair)), reply


def test_no_reply_makes_the_comparison_raise():
    chance = random.Random(2)
    pieces = [
        *"1.,/-$(){}[]*:\n 0eA",
        "Answer:",
        "the answer is ",
        "\\boxed{",
        " or ",
        "May ",
        "2024",
        '"answer":',
        "9" * 5000,
    ]
    for _ in range(200):
        reply = "".join(chance.choices(pieces, k=8))
        assert all(
            same_answer(reply, reference) in (0, 1) for reference in ("A", "Oslo", "2024-05-01", "yes")
        )
        assert kind_of(reply) in ("choice", "date", "number", "formula", "text")


@pytest.mark.parametrize(
    ("reference", "wrong", "wordy"),
    [
        ("Paris", "Lyon", "The capital of France is of course Paris."),
        ("28", "27", "He runs 28 miles in 2 weeks."),
        ("six", "five", "The band has six members."),
    ],
)
def test_feedback_tells_a_wrong_value_from_a_wordy_one_and_holds_no_reference(reference, wrong, wordy):
    assert trial(reference, wrong)["feedback"] == "The answer is wrong."
    assert trial(reference, wordy)["feedback"].startswith("The answer says more than was asked")
    assert reference not in trial(reference, wordy)["feedback"]


def test_feedback_on_two_answers_does_not_say_whether_one_is_right():
    assert trial("5", "5 or 6")["feedback"] == trial("5", "7 or 6")["feedback"]


@pytest.mark.parametrize(
    ("reply", "reference", "score"),
    [
        ("I looked it up.\nAnswer: Ingrid Solheim", "Solheim", 2 / 3),
        ("Solheim or Berg", "Solheim", 0),
        ("yes it is", "yes", 0),
        ("b", ["a", "B"], 1),
        ("$46.00", 46, 1),
        ("0.00001", 1e-5, 1),
        ("0", 0, 1),
        ("March 6, 2024", "March 5, 2024", 0),
    ],
)
def test_f1_gives_partial_credit_to_texts_only(reply, reference, score):
    assert trial(reference, reply, f1())["score"] == pytest.approx(score)


def test_the_benchmarks_score_takes_the_best_of_several_references():
    assert best_score(same_answer, "So the answer is (B).", ["A", "B"]) == 1


def test_a_reference_that_could_be_two_dates_leaves_the_answer_unverified():
    assert trial("03/05/2024", "March 5, 2024")["passed"] is None


def test_formulas_are_compared_in_threads_and_under_ainvoke():
    agent = create_reflexion_agent(
        actor=lambda brief: brief.task["prompt"], evaluator=exact_match(), max_trials=1
    )
    tasks = [{"task": {"prompt": f"x + {n + n % 2}", "reference": f"{n} + x"}} for n in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = [*pool.map(agent.invoke, tasks[:4]), *asyncio.run(agent.abatch(tasks[4:]))]
    assert [result["status"] for result in results] == ["passed", "out_of_trials"] * 4


def test_a_formula_that_takes_too_long_fails_and_the_next_is_still_compared(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(formulas, "CPU_SECONDS", 0.3)
        assert "too complex" in trial("x + 1", "9^{9^{9^{9}}}")["feedback"]
    assert trial("y + 1", "1 + y")["passed"]


@pytest.fixture
def without_math(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: name != "math_verify")


def test_without_the_extra_a_formula_as_reference_is_refused_before_any_call(without_math):
    model = ScriptedModel(["x"])
    with pytest.raises(ModuleNotFoundError, match="extra 'math'"):
        create_reflexion_agent(model, evaluator=exact_match()).invoke(
            {"task": {"prompt": "?", "reference": "x^2"}}
        )
    assert model.requests == []


def test_on_windows_a_formula_as_reference_is_refused_before_any_call(monkeypatch):
    monkeypatch.setattr(formulas, "sys", SimpleNamespace(platform="win32"))
    agent = create_reflexion_agent(ScriptedModel([]), evaluator=exact_match())
    with pytest.raises(ValueError, match="use WSL 2"):
        agent.invoke({"task": {"prompt": "x", "reference": r"2\sqrt{3}"}})


def test_without_the_extra_a_formula_as_answer_is_unverified(without_math):
    assert re.search("extra 'math'", trial("64", "2^6")["basis"])
    assert trial("64", "2^6")["passed"] is None
    assert trial(r"\frac{1}{2}", "0.5")["passed"]


def test_recorded_replies_are_graded_as_their_labels_say(data):
    rows = replay_answers.read(data / "recorded/graded-answers.jsonl.gz")
    disputed = [row for row in rows if same_answer(row["reply"], row["reference"]) != row["right"]]
    assert len(disputed) / len(rows) <= 0.03


def test_the_replay_reports_each_kind_of_disagreement():
    rows = [
        {"reply": "Answer: 5", "reference": each, "right": right} for each in "56" for right in (True, False)
    ]
    assert replay_answers.replay(dict(enumerate(rows)), None) == {
        "disagreement": 0.5,
        "passed_but_labelled_wrong": [1],
        "failed_but_labelled_right": [2],
    }


def test_a_date_is_the_same_in_every_usual_form_and_differs_from_the_next_day():
    chance = random.Random(0)
    forms = ["%Y/%m/%d", "%Y年%m月%d日", "%d %B %Y", "%b. %d, %Y", "%d-%b-%Y", "%B the %d %Y"]
    for _ in range(200):
        day = date(1900, 1, 1) + timedelta(chance.randrange(60_000))
        written = day.strftime(chance.choice(forms))
        assert same_answer(written, day.isoformat()), written
        assert not same_answer(written, (day + timedelta(1)).isoformat()), written
