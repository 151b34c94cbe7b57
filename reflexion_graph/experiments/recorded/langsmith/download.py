"""Bring the local copy of a project up to date, page by page."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count, islice
from typing import Any, TypeAlias

from langsmith import BadRequestError, Client, RateLimitError

from reflexion_graph.engine.runtime.driver import in_own_loop
from reflexion_graph.experiments.recorded.langsmith.copy import Copy, Window
from reflexion_graph.experiments.recorded.langsmith.traces import is_pending, seen_in_call, thread_of
from reflexion_graph.experiments.recorded.times import as_time

PAGE = 200  # Runs. Each holds a whole conversation.
FEEDBACK_PAGE = 100  # The SDK asks for no more.
LONGEST_WINDOW = timedelta(days=400)  # LangSmith keeps no trace for longer.
LATE_ARRIVAL = timedelta(minutes=15)  # A trace may reach LangSmith this long after it began.
RATE_LIMIT_PAUSES = (5, 10, 20, 40, 60, 60)  # Seconds, after the SDK's own retries.
PROGRESS_EVERY = 2  # Seconds.

_OF_A_CALL = ["ID", "TRACE_ID", "START_TIME", "INPUTS", "METADATA"]
_OF_A_ROOT = [
    *_OF_A_CALL,
    *("END_TIME", "STATUS", "ERROR", "OUTPUTS", "THREAD_ID"),
    *("PROMPT_TOKENS", "COMPLETION_TOKENS", "TOTAL_COST"),
]
_OF_FEEDBACK = {
    *("id", "run_id", "trace_id", "feedback_thread_id", "modified_at"),
    *("key", "score", "value", "comment", "correction"),
}

Pages: TypeAlias = Callable[[Window], Iterator[tuple[Sequence[Any], str | None]]]  # With the next's cursor.


@dataclass(frozen=True)
class Download:
    """`since` is the earliest time that is wanted."""

    client: Client
    project_id: str
    copy: Copy
    since: str | None
    say: Callable[[str], object]

    def runs(self) -> None:
        """The root runs, and the model calls under them, which alone hold the system prompt."""
        roots = partial(self._run_pages, is_root=True, selects=_OF_A_ROOT, include_subtree_usage=True)
        # Until a run has ended, its trace is downloaded again. After a day it never will.
        unfinished = self.copy.first_pending(as_time(datetime.now(UTC) - timedelta(days=1)))
        self._complete("runs", "runs", roots, self._keep_root, unfinished)
        calls = partial(self._run_pages, run_type="LLM", selects=_OF_A_CALL)
        self._complete("calls", "model calls", calls, self._keep_call, unfinished)

    def feedback(self, **filters: Sequence[str]) -> list[dict[str, Any]]:
        """All the feedback that fits the filters of LangSmith's API."""
        kind = json.dumps([filters, self.since and self.since[:10]])

        def keep(each: Any) -> None:
            source = each.feedback_source.type if each.feedback_source else None
            fields = each.model_dump(mode="json", include=_OF_FEEDBACK) | {"source": source}
            self.copy.put_feedback(kind, str(each.id), json.dumps(fields))

        self._complete(kind, "pieces of feedback", partial(self._feedback_pages, filters), keep)
        return self.copy.take_feedback(kind)

    def _complete(
        self, kind: str, noun: str, pages: Pages, keep: Callable[[Any], None], unfinished: str | None = None
    ) -> None:
        """Finish the windows that were interrupted, and then download what no window covers."""
        done, said_at = 0, time.monotonic()
        for window in self._windows(kind, unfinished):
            if window.cursor:
                self.say(f"resuming the download of its {noun}.")
            for items, cursor in pages(window):
                with self.copy.database:
                    for each in items:
                        keep(each)
                    self.copy.put_window(window._replace(cursor=cursor, is_done=cursor is None))
                done += len(items)
                if cursor and time.monotonic() - said_at > PROGRESS_EVERY:
                    self.say(f"{done:,} {noun} so far...")
                    said_at = time.monotonic()
        if done:
            self.say(f"downloaded {done:,} {noun}.")

    def _windows(self, kind: str, unfinished: str | None) -> Iterator[Window]:
        yield from (each for each in self.copy.windows(kind) if not each.is_done)
        now = datetime.now(UTC)
        start = max(as_time(now - LONGEST_WINDOW), self.since or "")
        end = as_time(now + timedelta(hours=12))  # Other machines' clocks may be ahead.
        for covered in self.copy.windows(kind):
            if covered.start > start:
                yield Window(kind, start, covered.start, as_time(now))
            settled = as_time(datetime.fromisoformat(covered.planned) - LATE_ARRIVAL)
            start = max(start, covered.start, min(covered.end, settled, unfinished or end))
        if start < end:
            yield Window(kind, start, end, as_time(now))

    def _run_pages(self, window: Window, **query: Any) -> Iterator[tuple[list[Any], str | None]]:
        query |= {"min_start_time": window.start, "max_start_time": window.end, "page_size": PAGE}
        try:
            page = self._page(query, window.cursor)
        except BadRequestError:
            if window.cursor is None:
                raise
            page = self._page(query, None)  # The stored cursor has expired.
        while True:
            cursor = page.get("next_cursor") or None
            yield page.get("items") or [], cursor
            if cursor is None:
                return
            page = self._page(query, cursor)

    def _page(self, query: Mapping[str, Any], cursor: str | None) -> Any:
        runs, place = self.client.runs.with_raw_response, {"cursor": cursor} if cursor else {}

        async def ask() -> Any:
            arguments: dict[str, Any] = {**query, **place}
            return await (await runs.query(project_ids=[self.project_id], **arguments)).json()

        for pause in RATE_LIMIT_PAUSES:
            try:
                return in_own_loop(ask())
            except RateLimitError as error:
                asked = error.response.headers.get("retry-after", "")
                seconds = min(int(asked), 600) if asked.isdecimal() else pause
                self.say(f"waiting {seconds} s for LangSmith's rate limit.")
                time.sleep(seconds)
        return in_own_loop(ask())

    def _feedback_pages(
        self, filters: Mapping[str, Any], window: Window
    ) -> Iterator[tuple[list[Any], str | None]]:
        offset = int(window.cursor or 0)
        found = self.client.list_feedback(
            session=[self.project_id],
            min_created_at=window.start,
            max_created_at=window.end,
            offset=offset,
            **filters,
        )
        for after in count(offset + FEEDBACK_PAGE, FEEDBACK_PAGE):
            items = list(islice(found, FEEDBACK_PAGE))
            if len(items) < FEEDBACK_PAGE:
                yield items, None
                return
            yield items, str(after)

    def _keep_root(self, run: Mapping[str, Any]) -> None:
        self.copy.put_run(run, as_time(run["start_time"]), thread_of(run), is_pending=is_pending(run))

    def _keep_call(self, call: Mapping[str, Any]) -> None:
        trace = call.get("trace_id") or call["id"]
        self.copy.put_call(trace, call["id"], as_time(call["start_time"]), *seen_in_call(call))
