"""The request and the reply in an example that "Add to dataset" has made from a run in LangSmith."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from reflexion_graph.engine.models.replies import read_reply
from reflexion_graph.engine.tables.cells import structured
from reflexion_graph.experiments.datasets.messages import messages_in

Fields: TypeAlias = dict[str, Any]


def unbatched(messages: Any) -> Any:
    """LangChain traces a model's call as a batch of one."""
    match messages:
        case [[dict(), *_] as batch]:
            return batch
    return messages


def request_in(inputs: Fields) -> Fields:
    """A run's inputs. Of a model's run, the messages up to the user's last one."""
    given = unbatched(inputs.get("messages"))
    if not (messages := messages_in(given)):
        return inputs
    asked = [at for at, message in enumerate(messages) if message.type == "human"]
    is_mid_turn = asked and messages[-1].type == "tool"
    return inputs | {"messages": given[: asked[-1] + 1] if is_mid_turn and isinstance(given, list) else given}


def with_reply(inputs: Fields, outputs: Fields, *, needs_answer: bool) -> tuple[Fields, Fields]:
    """The inputs and the outputs. If those are a model's or one of our agents', only the reply is left."""
    match outputs:
        case {"generations": [[dict() as first, *_]]} | {"generations": [dict() as first, *_]}:
            return inputs, {"answer": first.get("message") or first.get("text")}
        case {"choices": [{"message": message}, *_]}:  # From OpenAI's own client.
            return inputs, {"answer": message}
        case {"reflexion": {"trials": [] | [dict(), *_] as trials}}:
            said = outputs.get("structured_response") or outputs.get("messages")
            own_keys = {key: value for key, value in outputs.items() if key != "reflexion"}
            reply = {"answer": said} if said else own_keys
        case {"status": _, "trials": [] | [dict(), *_] as trials, "answer": answer}:
            reply = {"answer": answer}
        case _:
            return inputs, outputs

    # A reviewer may have edited the reply while adding it. Then it is none of the trials' answers.
    verdicts = [
        each.get("passed") for each in trials if any(_is_answer_of(each, value) for value in reply.values())
    ]
    if not verdicts:
        return {key: value for key, value in inputs.items() if key != "reference"}, reply
    if inputs.get("reference") is not None:
        return inputs, {}
    if any(passed is not False for passed in verdicts):
        return inputs, reply
    if needs_answer:
        raise ValueError(
            "its output is a reply that the evaluator rejected, which cannot be the right answer. "
            "Edit that reply in LangSmith, or bring your own evaluator with --agent."
        )
    return inputs, {}


def _is_answer_of(trial: Mapping[str, Any], value: Any) -> bool:
    answer = trial.get("answer")
    if messages := messages_in(value):
        return read_reply(messages[-1])["text"].strip() == answer
    return value in (answer, structured(answer))
