"""These tests script the model, so they need no key and no download."""

from my_agent.graph import build
from reflexion_graph.testing import ScriptedModel

REPLIES = ["Our bread is the very best bread in town", "I used too many words.", "Bread at its best"]


def test_a_long_slogan_is_shortened_after_a_reflection():
    model = ScriptedModel(REPLIES)
    result = build(model).compile().invoke({"task": "A slogan for a bakery."})
    assert (result["status"], result["answer"]) == ("passed", "Bread at its best")
    assert "I used too many words." in model.requests[2]


def test_a_chat_gets_one_reply():
    result = build(ScriptedModel(REPLIES)).compile().invoke({"messages": "A slogan for a bakery."})
    assert [message.text for message in result["messages"]] == ["A slogan for a bakery.", "Bread at its best"]
