"""The two nodes that lessons add to the loop: `recall` after `start`, and `learn` before `finish`."""

from uuid import uuid4

from typing_extensions import TypedDict

from reflexion_graph.engine.loop.node_context import NodeContext, showing
from reflexion_graph.engine.models.missing import MissingModel
from reflexion_graph.engine.runtime.tracing import is_masked, label_run
from reflexion_graph.memory.lessons.credit import is_withheld, record_use
from reflexion_graph.memory.lessons.distilling import distil, experience_of, keep
from reflexion_graph.memory.lessons.labels import labels_among
from reflexion_graph.memory.lessons.lesson import Lesson
from reflexion_graph.memory.lessons.retrieval import examples_for, retrieve
from reflexion_graph.memory.lessons.store import LessonStore
from reflexion_graph.roles import Request
from reflexion_graph.state import State, Update


class Recalled(TypedDict):
    """A lesson that was retrieved for this run. One that is not `shown` was withheld, to measure it."""

    id: str
    text: str
    confirmed: bool
    shown: bool


class Memory(TypedDict):
    """What `learn` needs from `recall`. The keys that it writes are made from `run`."""

    namespace: str
    run: str
    epochs: dict[str, int]


class LessonOutput(TypedDict):
    """The key that lessons add to the output."""

    lessons: list[Recalled]


class LessonState(State, LessonOutput):
    memory: Memory


async def recall(state: LessonState, run: NodeContext) -> Update:
    """Bring lessons from earlier tasks to this one."""
    settings = run.config.lessons
    if settings is None:  # Switched off by `with_arguments`, in a graph that was wired with lessons.
        return {}
    if run.runtime.store is None:
        raise ValueError("Lessons need a store. Pass store= to the factory, such as InMemoryStore().")
    namespace = settings.namespace_for(run.runtime.context)
    store = LessonStore(run.runtime.store, namespace)
    request = Request(**await run.request("reflector", state))
    found: list[Lesson] = []
    with run.meter("lessons", 1, state) as meter:
        found = await retrieve(store, request, settings)

    rate = 0 if settings.frozen else settings.withhold
    recalled = []
    for lesson in found:
        occasion = lesson["text"], await store.get("counts", lesson["id"]), request.task["prompt"]
        shown = not is_withheld(rate, settings.seed, *occasion)
        recalled.append(
            Recalled(id=lesson["id"], text=lesson["text"], confirmed=lesson["confirmed"], shown=shown)
        )
    label_run(lessons=[{**each, "text": None} for each in recalled] if is_masked() else recalled)
    run.emit("recalled", lessons=recalled)
    memory = Memory(
        namespace=namespace,
        run=uuid4().hex,
        epochs={lesson["id"]: lesson["epoch"] for lesson in found},
    )
    update = {**meter.charged(state), "lessons": recalled, "memory": memory}
    if settings.example:
        examples = await examples_for(store, run.whole_task(state), settings.count)
        update |= showing([*state.get("retrieved_examples", []), *examples])
    return update


async def learn(state: LessonState, run: NodeContext) -> Update:
    """Credit the lessons that were retrieved, and keep one from this run."""
    trials = state["trials"]
    if not (run.runtime.store and run.config.lessons and trials) or run.config.lessons.frozen:
        return {}
    won = trials[0]["passed"]
    if won is None:  # An unverified run teaches nothing.
        return {}
    memory = state["memory"]
    store, run_id = LessonStore(run.runtime.store, memory["namespace"]), memory["run"]
    retired = []
    for each in state["lessons"]:
        epoch = memory["epochs"][each["id"]]
        if await record_use(store, each["id"], run_id, epoch=epoch, shown=each["shown"], won=won):
            retired.append(each["id"])

    request = Request(**await run.request("reflector", state))
    has_model = not isinstance(request.model, MissingModel)
    labels = await labels_among(trials, request, store) if has_model else set()
    await store.save_run(run_id, experience_of(request, trials))
    lesson = None
    with run.meter("lessons", len(trials), state) as meter:
        if has_model:
            lesson = await distil(request, trials, state["task"].get("reference"), run_id, labels)
    run.emit("learned", lesson=await keep(store, lesson) if lesson else None, retired=retired)
    last = {**trials[-1], "usage": {**trials[-1]["usage"], "lessons": meter.usage}}
    return {**meter.charged(state), "trials": [last]}
