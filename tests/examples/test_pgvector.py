import os
from pathlib import Path

import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from servers import postgres

from reflexion_graph import Playbook, create_reflexion_agent
from reflexion_graph.testing import ScriptedModel

PROGRAMS = os.environ.get("PGVECTOR_BIN")


@pytest.mark.skipif(not PROGRAMS, reason="PGVECTOR_BIN names no Postgres that has pgvector")
def test_a_retriever_on_postgres_serves_examples_that_another_machine_has_added(invoke):
    from langchain_postgres import PGEngine, PGVectorStore

    with postgres(Path(PROGRAMS)) as url:
        engines = [
            PGEngine.from_connection_string(url.replace("postgresql:", "postgresql+psycopg:")) for _ in "ab"
        ]
        engines[0].init_vectorstore_table("examples", 16)
        writer, reader = (
            PGVectorStore.create_sync(each, DeterministicFakeEmbedding(size=16), "examples")
            for each in engines
        )
        model = ScriptedModel(["lost_card"])
        agent = create_reflexion_agent(
            model, evaluator=bool, playbook=Playbook(examples=reader.as_retriever(), count=1)
        )
        known = {"I lost my card": "lost_card", "Where is my transfer?": "pending"}
        ids = writer.add_documents(
            [Document(prompt, metadata={"answer": answer}) for prompt, answer in known.items()]
        )
        assert invoke(agent, {"task": "I lost my card"})["examples"] == ids[:1]
        assert "I lost my card\n\nlost_card" in model.requests[0]
