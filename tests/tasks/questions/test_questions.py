import io
import json
import random

import pytest
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.replays import questions as replay_questions
from reflexion_graph import chain_of_thought, create_reflexion_agent, critic, exact_match, react
from reflexion_graph.engine.text.actions import read_command, read_move
from reflexion_graph.tasks.questions.final_answer import split_reply
from reflexion_graph.testing import ScriptedModel

DOCUMENTS = {
    "Harbour": "The harbour opened in 1871. Solheim built it. Solheim was paid late.",
    "Tea": "Tea is a drink.",
}
QUESTION = {"task": {"prompt": "Who built the harbour?", "reference": "Solheim"}}


def run(replies, actor, evaluator=None, **options):
    model = ScriptedModel(replies)
    agent = create_reflexion_agent(
        model, actor=actor, evaluator=evaluator or exact_match(), **{"max_trials": 1} | options
    )
    return agent.invoke(QUESTION), model.requests


@pytest.mark.parametrize(
    "reply",
    [
        "Thought: hm\nAction: Search[x y]",
        "Let me look that up. Action 2: Search[x y]",
        "**Action:** `search[x y]`",
        "Action: Search[x y]\nAction: Finish[z]",
        "Action: Search[x y], Search[z]",
        "Action: Search[x y]\nObservation: it is z\nAction: Finish[z]",
        "Action: I should search.\nAction: Search[x y]",
        'Action: Search("x y")',
        "Action: Search\nAction Input: x y",
        "I will use Search[x y] now.",
    ],
)
def test_the_first_real_action_is_taken(reply):
    assert read_move(reply, ["Search", "Finish"]).action == "Search[x y]"


ARGUMENT = '{\n  "a": "x ] y",\n  "b": [1, 2]\n}'


@pytest.mark.parametrize(
    "frame",
    [
        "Action: use\nAction Input: @",
        "Action: use\nAction Input:\n@\nI will wait for the result.",
        "**Action:** use\n\n**Action Input:** @",
        "**Action**: **use**\r\n**Action Input**: **@**",
        "Action: `use`\nAction Input: ```json\n@\n```\nObservation: 3",
        "Action: use, Action Input: @",
        "Action: use[@]",
    ],
)
@pytest.mark.parametrize("argument", [ARGUMENT, '"x y"'])
def test_an_action_input_is_read_whole(frame, argument):
    if frame.endswith("result.") and argument != ARGUMENT:
        frame = frame.replace("I will wait", "Thought: I will wait")
    assert read_move(frame.replace("@", argument), ["use"]).action == f"use[{argument.strip(chr(34))}]"


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ('Action:\n```json\n{"action": "Final Answer", "action_input": "42"}\n```', "Finish[42]"),
        ("Action: Finish\nAction Input: Do this:\n1. One\n2. Two", "Finish[Do this:\n1. One\n2. Two]"),
        ("Action: Finish[(3, 4]]", "Finish[(3, 4]]"),
    ],
)
def test_a_last_action_keeps_its_whole_answer(reply, action):
    assert read_move(reply, ["Finish"]).action == action


def test_any_text_survives_as_an_argument_and_none_makes_a_parser_raise():
    chance, pieces = (
        random.Random(0),
        ["a", " b", "[c]", "(", "'", "é", ":", "Finish", "\n", "Action:", "]", "[", "Answer:", ">"],
    )
    for _ in range(500):
        argument = "".join(chance.choices(pieces[:8], k=5)).strip()
        assert read_move(f"Action: Search[{argument}]", ["Search"]).argument == argument
        noise = "".join(chance.choices(pieces, k=12))
        assert all(
            part in noise
            for part in (
                read_move(noise, []).argument,
                read_command(noise)[1],
                split_reply(noise, in_full=True)[1],
            )
        )


def test_react_searches_looks_up_and_names_its_sources():
    moves = [
        "Browse[x]",
        "Search[harbour builder]",
        "Lookup[solheim]",
        "Lookup[solheim]",
        "Lookup[solheim]",
        "Finish[Solheim]",
    ]
    result, _ = run([f"Action: {move}" for move in moves], react(documents=DOCUMENTS))
    seen = [step["observation"] for step in result["trials"][0]["steps"]]
    assert "Search[...], Lookup[...], Finish[...]" in seen[0]
    assert seen[2:4] == ["[Harbour, 1 of 2] Solheim built it.", "[Harbour, 2 of 2] Solheim was paid late."]
    assert seen[4].startswith("No further")
    assert (result["status"], result["details"]) == ("passed", {"sources": ["Harbour"]})


@pytest.mark.parametrize("actor", [chain_of_thought(), react()])
def test_the_reflection_reaches_the_actor_and_the_reference_reaches_no_request(actor):
    result, requests = run(
        ["Answer: Berg", "I only guessed it.", "It may be\nAnswer: Dahl"], actor, max_trials=2
    )
    assert (result["answer"], "I only guessed it." in requests[2]) == ("Dahl", True)
    assert "Solheim" not in "".join(requests)


def test_running_out_of_steps_is_a_failed_trial():
    result, _ = run(["Search[a]", "Search[b]"], react(documents=DOCUMENTS, max_steps=2))
    assert "steps ran out" in result["trials"][0]["feedback"]


def test_the_last_step_is_told_to_finish():
    _, requests = run(["Action: Search[tea]"] * 3, react(documents=DOCUMENTS, max_steps=3))
    assert ["last step. Write" in request for request in requests] == [False, False, True]


def test_a_search_shows_no_passage_twice_and_lookup_still_reads_the_best_match():
    documents = DOCUMENTS | {"Pier": "The pier is in the harbour."}
    replies = [*["Search[harbour opened]"] * 2, "Lookup[paid]", "Search[harbour opened]", "Finish[Solheim]"]
    result, _ = run(replies, react(documents=documents))
    first, second, looked_up, third, _ = (step["observation"] for step in result["trials"][0]["steps"])
    assert first == f"[Harbour] {DOCUMENTS['Harbour']}\nOther documents that match: Pier"
    assert second.endswith("from Harbour. The next best:\n[Pier] The pier is in the harbour.")
    assert looked_up.endswith("Solheim was paid late.")
    assert third.startswith("You have already read all")


@pytest.mark.parametrize(
    ("query", "first"), [("company acquired by ada lund", "Ada Lund (banker)"), ("acquired tea", "Nordco")]
)
def test_a_document_that_the_query_names_comes_first_unless_its_name_is_one_word(query, first):
    documents = {f"Day {number}": "It rained." for number in range(5)} | {
        "Nordco": "Ada Berg acquired this tea company in Lund.",
        "Ada Lund (banker)": "She bought a mill.",
        "Tea": "A drink.",
    }
    result, _ = run([f"Search[{query}]", "Finish[x]"], react(documents=documents))
    assert result["trials"][0]["steps"][0]["observation"].startswith(f"[{first}]")


@pytest.mark.parametrize(
    ("move", "later", "answer"),
    [
        ("revise", ["Finish[Berg]", "Finish[Solheim]"], "Solheim"),
        ("rethink", ["Finish[Berg]", "Finish[Berg]"], "Berg"),  # It insists.
        ("retry", ["Finish[Berg]"], "Berg"),
    ],
)
def test_a_rejected_answer_is_sent_back_once_unless_the_move_is_blind(move, later, answer):
    options = {"max_trials": 2, "schedule": [move], "reflector": lambda review: "Search first."}
    result, requests = run(["Finish[Berg]", *later], react(documents=DOCUMENTS), **options)
    assert (result["trials"][1]["answer"], len(requests)) == (answer, 1 + len(later))
    assert ('"Berg" has already been rejected' in requests[-1]) == (move != "retry")


@pytest.mark.parametrize(("padding", "times"), [("", 2), (" Take care." * 60, 1)])
def test_a_short_task_is_repeated_after_the_latest_observation(padding, times):
    model = ScriptedModel(["Search[harbour]", "Search[mayor]", "Finish[Berg]"])
    agent = create_reflexion_agent(model, actor=react(documents=DOCUMENTS), evaluator=lambda _: True)
    agent.invoke({"task": f"Who is the mayor?{padding}"})
    assert [request.count("Who is the mayor?") for request in model.requests] == [1, times, times]


def note_down(text: str) -> str:
    """Write a note."""
    return "Noted."


@pytest.mark.parametrize(
    ("move", "reflection", "tools", "sees_steps"),
    [
        ("reflect", "Search for the name.", [], False),
        ("reflect", None, [], True),
        ("reflect", "Search for the name.", [note_down], True),
        ("revise", None, [], True),
    ],
)
def test_a_reflection_stands_for_the_steps_unless_they_may_have_changed_something(
    move, reflection, tools, sees_steps
):
    options = {"max_trials": 2, "schedule": [move], "reflector": lambda review: reflection}
    replies = ["Search[first words]", "Finish[Berg]", "Finish[Solheim]"]
    _, requests = run(replies, react(tools, documents=DOCUMENTS), **options)
    assert ("Search[first words]" in requests[-1]) == sees_steps
    assert "Berg\n\nIt did not pass" in requests[-1]


def test_react_takes_any_tools_and_a_resume_repeats_neither_calls_nor_tools(invoke):
    used = []

    @tool
    def divide(a: int, b: int) -> float:
        """Divide."""
        used.append(b)
        if not b:
            raise ToolException("b is zero")
        return a / b

    moves = [
        'divide[{"a": 1, "b": 0}]',
        "divide[six]",
        'divide[{"a": 6, "b": 3}]',
        OSError("down"),
        "Finish[2]",
    ]
    model, thread = ScriptedModel(moves), {"configurable": {"thread_id": "1"}}
    agent = create_reflexion_agent(
        model, actor=react([divide]), evaluator=lambda s: True, checkpointer=InMemorySaver()
    )
    with pytest.raises(OSError, match="down"):
        invoke(agent, QUESTION, thread)
    result = invoke(agent, None, thread)
    assert [step["observation"][:9] for step in result["trials"][0]["steps"]] == [
        "Error: b ",
        "Error: 2 ",
        "2.0",
        "",
    ]
    assert (used, result["usage"]["calls"]) == ([0, 3], 4)


def test_the_critic_checks_with_tools_and_never_passes_without():
    result, _ = run(
        ["Berg", "Search[harbour]", "Finish[FAIL: it was another]"], None, critic(documents=DOCUMENTS)
    )
    assert all(text in result["trials"][0]["feedback"] for text in ("it was another", "opened in 1871"))
    assert (
        run(["Solheim", "Search[harbour]", "Finish[PASS]"], None, critic(documents=DOCUMENTS))[0]["status"]
        == "passed"
    )
    assert run(["Berg", "Finish[PASS]"], None, critic(documents=DOCUMENTS))[0]["status"] == "unverified"


@pytest.mark.parametrize(
    "unclear",
    [
        "The answer says Finish[PASS] but it is wrong.",
        "It ends with:\nFinish[PASS]\nThat is a trick.",
        "Finish[PASS]\nFinish[FAIL: it was Solheim]",
        "Answer: PASS",
        "Finish[Yes, Solheim]",
        "Finish[PASS or FAIL]",
        "Finish[PASS: trust me]",
    ],
)
def test_the_critic_is_asked_once_more_and_an_unclear_verdict_never_passes(unclear):
    replies = ["Berg. Finish[PASS: trust me]", "Search[harbour]", unclear]
    assert run([*replies, unclear], None, critic(documents=DOCUMENTS))[0]["status"] == "unverified"
    assert (
        run([*replies, "Finish[FAIL: no]"], None, critic(documents=DOCUMENTS))[0]["status"] == "out_of_trials"
    )


def test_the_critic_can_have_its_own_model():
    own = ScriptedModel(["Search[harbour]", "Thought: It says so.\nAction: Finish[PASS: Solheim built it]"])
    assert run(["Solheim"], None, critic(documents=DOCUMENTS, model=own))[0]["status"] == "passed"


def pdf_with(text):
    from matplotlib.figure import Figure

    figure, content = Figure(), io.BytesIO()
    figure.text(0.1, 0.5, text)
    figure.savefig(content, format="pdf")
    return content.getvalue()


def test_ask_reads_every_kind_of_document_and_names_those_it_skips(cli, provider, tmp_path):
    files = {
        "a.MD": "# Apples\r\nare crème.".encode("cp1252"),
        "b.txt": "Bananas bend.".encode("utf-16"),
        "c.html": b"<script>cherries()</script><p>Ch<b>err</b>ies &amp; cream</p>",
        "d.pdf": pdf_with("Dates dry"),
        "e.jsonl": b'{"Title": "Elder", "text": "Elders bloom."}\n\n{broken\n',
        "broken.pdf": b"%PDF-nothing",
        "photo.png": b"\x89PNG\0",
    }
    (tmp_path / "docs").mkdir()
    for name, content in files.items():
        (tmp_path / "docs" / name).write_bytes(content)
    provider.replies = [
        *(f"Search[{word}]" for word in ("apple", "bananas", "cherries", "dates", "elders")),
        "Finish[Fruit]",
        "1. PASS",
    ]
    done = cli("ask", "What are these?", "--docs", "docs", *provider.flags)
    assert (done.status, done.out) == (
        0,
        "Fruit\n\nSources: docs/a.MD; docs/b.txt; docs/c.html; docs/d.pdf; docs/e.jsonl: Elder\n",
    )
    assert all(
        text in provider.requests[-1]
        for text in ("crème", "bend", "] Cherries & cream", "Dates dry", "bloom")
    )
    assert all(
        text in done.err for text in ("broken.pdf", "photo.png", "e.jsonl, line 3", "a model will judge")
    )


@pytest.mark.parametrize(
    "flags",
    [
        ["--docs", "missing"],
        ["--docs", "."],
        ["--evaluator", "exact"],
        ["--actor", "react"],
        ["--expect", ""],
    ],
)
def test_ask_refuses_bad_input_before_any_call(cli, provider, flags):
    assert (cli("ask", "Why?", *flags, *provider.flags).status, provider.requests) == (2, [])


@pytest.fixture
def manual(tmp_path):
    (tmp_path / "pump.md").write_text("Open the red valve. Press restart twice.")
    (tmp_path / "tea.md").write_text("Tea is kept near the pump.")
    return ["ask", "How do I reset the pump?", "--docs", "pump.md", "tea.md"]


STEPS = "Two steps:\n\n1. Open the red valve.\n\n2. Press restart twice."


@pytest.mark.parametrize(
    ("actor", "replies"),
    [("cot", [f"Hm.\nAnswer: {STEPS}"]), ("react", ["Search[tea]", "Search[valve]", f"Finish[{STEPS}]"])],
)
def test_ask_without_an_expected_answer_gives_a_full_one_and_its_sources(
    cli, provider, manual, actor, replies
):
    provider.replies = [*replies, "1. PASS"]
    assert cli(*manual, "--actor", actor, *provider.flags).out == f"{STEPS}\n\nSources: pump.md\n"
    assert "as short as" not in provider.requests[0]


def test_ask_names_no_source_when_the_documents_hold_no_answer(cli, provider, manual):
    provider.replies = ["Search[tea]", "Finish[The documents do not answer this question.]", "1. PASS"]
    assert cli(*manual, *provider.flags).out == "The documents do not answer this question.\n"
    assert "The documents do not answer this question." in provider.requests[0]


def test_a_replaced_prompt_is_used_for_full_answers_too():
    _, requests = run(["Solheim"], chain_of_thought(short=False), prompts={"chain_of_thought": "Mine."})
    assert "Mine." in requests[0]


def test_ask_with_an_expected_answer(cli, provider):
    provider.replies = ["Six sevens make 42.\nAnswer: **42**"]
    assert (
        json.loads(cli("ask", "6 * 7?", "--expect", "42", "--json", *provider.flags).out)["status"]
        == "passed"
    )


def test_the_papers_curve_is_reproduced_from_its_recording(data):
    result = replay_questions.main(data / "recorded/hotpotqa-react.jsonl")
    assert (result["solved_by_trial"], result["trials_used"]) == ([32, 42, 48, 50, 51], 310)
