"""A question over a LangChain retriever, judged by openevals (`pip install openevals`)."""

from typing import Any

from langchain_core.retrievers import BaseRetriever
from openevals.llm import create_llm_as_judge
from openevals.prompts import RAG_GROUNDEDNESS_PROMPT

from reflexion_graph import chain_of_thought, create_reflexion_agent


def build(model: Any, judge: Any, retriever: BaseRetriever) -> Any:
    # The judge's prompt has a {context}, which is filled with the passages that the actor was given.
    grounded = create_llm_as_judge(prompt=RAG_GROUNDEDNESS_PROMPT, feedback_key="grounded", judge=judge)
    return create_reflexion_agent(model, actor=chain_of_thought(retriever), evaluator=grounded)
