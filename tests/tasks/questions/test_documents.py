import io
import zipfile

import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.checkpoint.memory import InMemorySaver

from reflexion_graph import chain_of_thought, create_reflexion_agent, exact_match, judge, react
from reflexion_graph.tasks.questions.library import PASSAGE_SIZE, Library
from reflexion_graph.testing import ScriptedModel

QUESTION = {"task": {"prompt": "Who built the harbour?", "reference": "Solheim"}}
CHUNKS = [
    Document("The harbour opened in 1871.", metadata={"source": "port.md"}),
    Document("Tea is a drink.", metadata={"title": "Tea"}),
    Document("Solheim built it.", metadata={"source": "history.pdf", "page": 2, "page_label": "3"}),
]
ACTORS = {
    "chain_of_thought": (chain_of_thought, ["Answer: Solheim"]),
    "react": (lambda documents: react(documents=documents), ["Search[built]", "Finish[Solheim]"]),
}
each_actor = pytest.mark.parametrize(("make", "replies"), ACTORS.values(), ids=ACTORS)


class Counting(BaseRetriever):
    calls: list[str] = []  # noqa: RUF012

    def _get_relevant_documents(self, query, *, run_manager):
        self.calls.append("invoke")
        return CHUNKS

    async def _aget_relevant_documents(self, query, *, run_manager):
        self.calls.append("ainvoke")
        return CHUNKS


def vector_store():
    return InMemoryVectorStore.from_documents(CHUNKS, DeterministicFakeEmbedding(size=4))


@each_actor
@pytest.mark.parametrize(
    "documents", [lambda: CHUNKS, lambda: iter(CHUNKS), lambda: vector_store().as_retriever()]
)
def test_sources_are_named_from_the_metadata_of_documents(make, replies, documents):
    agent = create_reflexion_agent(ScriptedModel(replies), actor=make(documents()), evaluator=exact_match())
    assert agent.invoke(QUESTION)["details"] == {"sources": ["history.pdf, page 3"]}


@each_actor
def test_a_resume_does_not_retrieve_again(make, replies, invoke, request):
    retriever, thread = Counting(), {"configurable": {"thread_id": "1"}}
    model = ScriptedModel([*replies[:-1], OSError("down"), replies[-1]])
    agent = create_reflexion_agent(
        model, actor=make(retriever), evaluator=exact_match(), checkpointer=InMemorySaver()
    )
    with pytest.raises(OSError, match="down"):
        invoke(agent, QUESTION, thread)
    assert invoke(agent, None, thread)["status"] == "passed"
    assert retriever.calls == [request.node.callspec.params["invoke"]]


@each_actor
def test_the_judge_sees_all_that_the_actor_was_shown(make, replies):
    long = [Document(f"Fact {n}. " + "Filler. " * 150, metadata={"source": f"{n}.md"}) for n in range(5)]
    model, judging = ScriptedModel(replies), ScriptedModel(["1. PASS"])
    actor = make(RunnableLambda(lambda query: long))
    create_reflexion_agent(model, actor=actor, evaluator=judge(model=judging)).invoke(QUESTION)
    for request in (model.requests[-1], judging.requests[0]):
        assert all(each.page_content.strip() in request for each in long)


def test_the_judges_request_starts_with_the_actors_passages():
    model = ScriptedModel(["Answer: Solheim", "1. PASS"])
    create_reflexion_agent(model, actor=chain_of_thought(CHUNKS), evaluator=judge()).invoke(QUESTION)
    shared, end, _ = model.requests[0].partition("Solheim built it.")
    assert model.requests[1].startswith(shared + end)


def test_lookup_reads_what_a_retriever_returned_last():
    model = ScriptedModel(["Search[x]", "Lookup[built]", "Finish[Solheim]"])
    result = create_reflexion_agent(model, actor=react(documents=Counting()), evaluator=exact_match()).invoke(
        QUESTION
    )
    assert result["trials"][0]["steps"][1]["observation"] == "[history.pdf, page 3, 1 of 1] Solheim built it."


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        (vector_store, "as_retriever"),
        (lambda: {"a": 1}, "texts by name"),
        (lambda: ["word " * 100], "No such file"),
        (list, "No document"),
    ],
)
def test_what_cannot_be_documents_is_refused_at_once(documents, message):
    with pytest.raises(ValueError, match=message):
        react(documents=documents())


@pytest.mark.parametrize(
    ("answer", "sources"),
    [
        ("Open the red valve, then restart the pump. Wear gloves and goggles.", ["pump", "safety"]),
        ("The red valve", ["pump"]),
        ("yes", ["pump", "safety", "tea"]),
    ],
)
def test_sources_are_the_documents_whose_words_the_answer_uses(answer, sources):
    documents = {
        "pump": "Open the red valve and restart.",
        "safety": "Always wear gloves and goggles.",
        "tea": "Open the tin of tea near the pump.",
    }
    model, actor = ScriptedModel([f"Answer: {answer}"]), chain_of_thought(documents)
    agent = create_reflexion_agent(model, actor=actor, evaluator=lambda submission: True)
    assert agent.invoke({"task": "How do I fix the pump?"})["details"]["sources"] == sources


@pytest.mark.parametrize(
    "text", ["A sentence of some words. " * 200, "三年" * 2000, "line\n" * 1000, "a" * 901], ids=len
)
def test_splitting_keeps_every_character_in_passages_of_bounded_size(text):
    passages = [passage for _, passage in Library({"a": text}).passages]
    assert max(map(len, passages)) <= PASSAGE_SIZE
    assert "".join("".join(passages).split()) == "".join(text.split())


def shown_from(documents):
    """The request of an actor that answers from the documents."""
    model = ScriptedModel(["Answer: Solheim"])
    create_reflexion_agent(model, actor=chain_of_thought(documents), evaluator=exact_match()).invoke(QUESTION)
    return model.requests[0]


def test_a_passage_ends_at_a_paragraph_rather_than_at_a_later_sentence():
    first, second = "One fact. " * 49 + "One fact.", "Other fact. " * 49 + "Other fact."
    assert f"[a] {first}\n\n[a] {second}" in shown_from({"a": f"{first}\n\n{second}"})


def test_html_is_read_as_a_browser_shows_it(tmp_path):
    html = "<style>p{}</style><!-- c --><h1>T</h1>loose<p>Ch<b>err</b>ies\n&amp; cream<br>x<table><tr><td>1<td>2</table>end"
    (tmp_path / "a.html").write_text(html)
    assert "[a.html] T\n\nloose\n\nCherries & cream\n\nx\n\n1 2\n\nend\n" in shown_from(tmp_path / "a.html")


def word_file(**parts):
    content = io.BytesIO()
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(
                f"word/{name}.xml",
                f'<w:document xmlns:w="{namespace}"><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:document>',
            )
    return content.getvalue()


def test_a_word_file_is_read_with_its_footnotes(tmp_path):
    (tmp_path / "a.DOCX").write_bytes(word_file(document="Crème", footnotes="Note"))
    assert "a.DOCX] Crème\n\nNote\n" in shown_from(tmp_path)


def test_each_file_or_folder_that_is_not_read_is_named(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("reflexion_graph.tasks.questions.document_files.MAX_UNPACKED_BYTES", 1000)
    (tmp_path / "a.txt").write_text("Text.")
    (tmp_path / "big.docx").write_bytes(word_file(document="x" * 1000))
    (tmp_path / "broken.docx").write_bytes(b"PK")
    (tmp_path / "link").symlink_to(tmp_path)
    react(documents=tmp_path)
    assert [line.removeprefix(f"Skipped {tmp_path}/").partition(":")[0] for line in caplog.messages] == [
        "big.docx",
        "broken.docx",
        "link",
    ]
