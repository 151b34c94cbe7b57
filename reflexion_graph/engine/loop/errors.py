"""A step of the loop that raises leaves a record in the log, so that the report counts its run."""

from contextlib import suppress
from typing import cast

from reflexion_graph.engine.loop.node_context import NodeContext, NodeWork
from reflexion_graph.engine.loop.spending import is_error
from reflexion_graph.engine.storage.run_log import log_error, step_id
from reflexion_graph.engine.validation.tasks import as_task
from reflexion_graph.state import State, Update


def logging_errors(work: NodeWork, *, starts: bool) -> NodeWork:
    """The step that `starts` a run also gives it the name that all its records share."""

    async def step(state: State, run: NodeContext) -> Update:
        if run.config.log is None:
            return await work(state, run)
        named: Update = {"run_in_log": step_id()} if starts else {}
        try:
            update = await work(state, run)
        except Exception as error:
            if is_error(error):
                # At the start, all of the state but the task is still the previous run's.
                known = state
                if starts:
                    known = cast(State, checked_task(state.get("task")) | named | run.assigning(state))
                await log_error(run.config.log, known, run.playbook(known), error)
            raise
        return update | named if starts else update

    return step


def checked_task(given: object) -> Update:
    """The task as the state holds it. It is empty if the task itself is what is wrong."""
    with suppress(ValueError, TypeError):
        task = dict(as_task(given))
        return {"content": task.pop("content", {}), "task": task}
    return {"task": {"prompt": ""}}
