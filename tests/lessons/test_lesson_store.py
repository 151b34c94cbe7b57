"""Many lessons, and many writers."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.store.base import GetOp, SearchOp
from langgraph.store.memory import InMemoryStore

from reflexion_graph import create_reflexion_agent
from reflexion_graph.engine.runtime.driver import run_sync
from reflexion_graph.memory.lessons import distilling
from reflexion_graph.memory.lessons.lesson import new_lesson, reworded, with_status
from reflexion_graph.memory.lessons.store import LessonStore
from reflexion_graph.testing import ScriptedModel

LESSON = "When converting units, check the direction of the factor."


class Counting(InMemoryStore):
    """Counts the records that are read, and refuses a large search, as Redis does."""

    read = 0

    def batch(self, operations):
        results = super().batch(operations := list(operations))
        for operation, result in zip(operations, results, strict=True):
            if isinstance(operation, SearchOp):
                assert operation.limit <= 10_000
                self.read += len(result)
            self.read += isinstance(operation, GetOp)
        return results


def teaching(store, lesson=LESSON):
    model = ScriptedModel(["Done.", lesson])
    return create_reflexion_agent(model, evaluator=bool, lessons=True, store=store)


def stocked(count):
    lessons = LessonStore(Counting(), "default")
    run_sync(lessons.save(*(new_lesson(f"l{n}", f"Use rule r{n}.", "person") for n in range(count))))
    return lessons


def best(lessons, query):
    return [each["text"] for each in run_sync(lessons.best(query, 3))]


def test_all_of_a_large_store_is_read_in_pages():
    assert len(run_sync(stocked(5001).lessons())) == 5001


def test_a_run_after_a_change_reads_only_what_changed():
    store = stocked(2000).store
    teaching(store).invoke({"task": "Use a rule."})
    store.read = 0
    result = teaching(store, "When lost, draw a map.").invoke({"task": "Convert units."})
    assert [each["text"] for each in result["lessons"]] == [LESSON]
    assert store.read < 50


def test_the_index_follows_an_edit_a_retirement_and_a_removal():
    lessons = stocked(3)
    assert len(best(lessons, "rule")) == 3
    first, second, third = run_sync(lessons.lessons())
    run_sync(lessons.save(reworded(first, "Mind the gap."), with_status(second, "retired")))
    run_sync(lessons.remove(third["id"]))
    assert best(lessons, "rule") == []
    assert best(lessons, "gaps") == ["Mind the gap."]


@pytest.mark.parametrize("query", ['"rule', "rule AND NOT (", "text:rule*", "NEAR(rule ^)", "rule\0"])
def test_a_task_is_never_read_as_a_search_expression(query):
    assert best(stocked(1), query) == ["Use rule r0."]


def test_a_script_without_spaces_is_found_by_its_characters():
    lessons = stocked(2)
    run_sync(lessons.save(new_lesson("zh", "换算单位时要检查方向。", "person")))
    assert best(lessons, "请换算这些单位") == ["换算单位时要检查方向。"]


def test_forty_runs_at_once_teach_one_copy_with_all_its_origins():
    lessons = LessonStore(InMemoryStore(), "default")

    async def forty():
        await asyncio.gather(*(teaching(lessons.store).ainvoke({"task": f"Task {n}"}) for n in range(40)))

    asyncio.run(forty())
    (kept,) = run_sync(lessons.lessons())
    assert len(run_sync(lessons.all(f"origins-{kept['id']}-"))) == 39


def test_writers_that_share_no_lock_and_all_find_no_copy_still_leave_one(monkeypatch):
    together = threading.Barrier(8, timeout=30)

    class Racing(LessonStore):
        async def save(self, *lessons):
            together.wait()
            await super().save(*lessons)

    monkeypatch.setattr(distilling, "_write_lock", lambda root: threading.Lock())  # As in separate processes.
    lessons = Racing(InMemoryStore(), "default")
    taught = [new_lesson(f"l{n}", LESSON + "!" * n, "success", run=f"run{n}") for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda lesson: run_sync(distilling.keep(lessons, lesson)), taught))
    assert [each["id"] for each in run_sync(lessons.lessons())] == ["l0"]
