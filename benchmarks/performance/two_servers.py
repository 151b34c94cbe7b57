"""Two Aegra servers on one Postgres and Redis finish a benchmark while one is killed.

It needs Aegra, Postgres and redis-server.
"""

import argparse
import json
import os
import signal
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import psutil
import psycopg

from benchmarks.fake_models import REFLEXION, ROOT, second_try, servers

TASKS = 24


def is_up(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health").is_success
    return False


def main(aegra: str) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        database = stack.enter_context(servers.postgres())
        provider = stack.enter_context(servers.Provider())

        def slowly(request: str) -> str:
            time.sleep(1)
            return second_try(request)

        def kill(process: Any) -> None:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

        def start(*command: str, **options: Any) -> Any:
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True, **options)
            stack.callback(kill, process)
            return process

        provider.replies = slowly
        redis = str(servers.free_port())
        start("redis-server", "--bind", "127.0.0.1", "--port", redis, "--save", "", cwd=folder)
        environment = os.environ | {
            "DATABASE_URL": database,
            "REDIS_BROKER_ENABLED": "true",
            "REDIS_URL": f"redis://127.0.0.1:{redis}/0",
            "OPENAI_BASE_URL": provider.url,
            "REFLEXION_MODEL": "openai:fake",
        }
        urls, processes = [], []
        for port in (str(servers.free_port()), str(servers.free_port())):
            processes.append(
                start(aegra, "serve", "--host", "127.0.0.1", "--port", port, cwd=ROOT, env=environment)
            )
            urls.append(f"http://127.0.0.1:{port}")
            servers.wait_until(lambda: is_up(urls[-1]), 180)

        (folder / "tasks.json").write_text(
            json.dumps([{"question": f"Question {n}?", "answer": "42"} for n in range(TASKS)])
        )
        flags = ["--out", "out", "--server", urls[0], "--strategies", "reflexion", "--concurrency", "12"]
        bench = start(*REFLEXION, "bench", "tasks.json", *flags, cwd=folder)
        with psycopg.connect(database, autocommit=True) as connection:

            def held() -> list[Any]:
                """The runs that the second server is working on, once the benchmark is well under way."""
                if len(provider.requests) <= TASKS:
                    return []
                query = "SELECT run_id FROM runs WHERE status = 'running' AND claimed_by LIKE ANY(%s)"
                family = [
                    f"%-{each.pid}-%" for each in psutil.Process(processes[1].pid).children(recursive=True)
                ]
                return connection.execute(query, [family]).fetchall()

            orphans = servers.wait_until(held, 180)
        kill(processes[1])
        bench.wait(600)
        records = [json.loads(line) for line in (folder / "out/results.jsonl").read_text().splitlines()]
    print(f"Killed a server that held {len(orphans)} runs. The benchmark exited with {bench.returncode}.")
    tasks = {each["task_id"] for each in records}
    solved = sum(each["solved"] for each in records)
    print(f"{len(records)} records of {len(tasks)} tasks, {solved} solved")
    calls = sum(each["usage"]["calls"] for each in records)
    print(f"{calls} calls counted, {len(provider.requests)} requests made to the fake model")
    if (bench.returncode, len(records), len(tasks), solved, calls) != (0, TASKS, TASKS, TASKS, 3 * TASKS):
        raise SystemExit("A run was lost, or counted twice.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("aegra", help="the path of its command")
    main(parser.parse_args().aegra)
