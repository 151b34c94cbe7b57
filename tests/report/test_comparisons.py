import json
import random

import pytest
from pages import ATTACK, Page

import reflexion_graph as rg
from benchmarks.replays import live


class Traffic:
    """Writes a log of any size from one real record of each playbook."""

    def __init__(self, folder):
        self.folder, self.log, self.runs = folder, folder / "runs.jsonl", 0

    def split(
        self, *shares, texts=("Old.", "New.", "Newer."), names=("playbook.md", "candidate.md", "third.md")
    ):
        for name, text in zip(names, texts, strict=False):
            (self.folder / name).write_text(text)
        records, self.real = [], {}
        playbook = {self.folder / name: share for name, share in zip(names, shares, strict=False)}
        agent = rg.create_reflexion_agent(
            actor=lambda _: "Done.", evaluator=lambda _: True, playbook=playbook, log=records.append
        )
        while len(self.real) < len(shares):
            agent.invoke({"task": "Help."}, {"configurable": {"thread_id": len(records)}})
            self.real[records[-1]["split"]["chosen"]] = records[-1]
        return self

    def add(self, side, good, bad=0, *, turns=1, failure="verdict", thread=None):
        """Threads of one side. A bad one fails by its `failure`, in every turn."""
        with self.log.open("a") as file:
            for is_good in [True] * good + [False] * bad:
                name = thread or f"thread {self.runs}"
                for _ in range(turns):
                    self.runs += 1
                    record = self._record(side, name, None if is_good else failure)
                    print(json.dumps(record), file=file, flush=True)
                    if failure == "feedback" or (failure == "complaint" and not is_good):
                        rg.add_feedback(self.log, record["id"], score=int(is_good))
        return self

    def _record(self, side, thread, failure):
        real, time = self.real[side], f"2030-01-01T00:00:{self.runs / 1000:06.3f}+00:00"
        record = real | {"id": str(self.runs), "run": str(self.runs), "thread_id": thread, "time": time}
        record["split"] = real["split"] | {"draw": thread}
        return record | {
            "verdict": {"status": "out_of_trials", "trials": [real["trials"][0] | {"passed": False}]},
            "unverified": {"status": "unverified", "trials": [real["trials"][0] | {"passed": None}]},
            "crash": {"status": "error", "reason": "The run raised.", "trials": [], "answer": None},
        }.get(failure, {})

    def report(self):
        summary = rg.report_runs(self.log)
        return summary["comparisons"], " ".join(summary["text"])


@pytest.fixture
def traffic(tmp_path):
    return Traffic(tmp_path).split(0.5, 0.5)


@pytest.mark.parametrize("failure", ["verdict", "feedback", "crash"])
def test_verdicts_late_feedback_and_crashes_all_count(traffic, failure):
    (found,), text = traffic.add(0, 36, 4, failure=failure).add(1, 12, 28, failure=failure).report()
    assert (found["playbook"], found["against"], found["verdict"]) == ("candidate.md", "playbook.md", "hurts")
    assert found["interval"][0] < found["difference"] == pytest.approx(-0.6) and found["interval"][1] < 0
    assert "candidate.md is worse than playbook.md: 30% success against 90%" in text
    assert "Switch all traffic back to playbook.md." in text


def test_a_better_candidate_is_named_in_the_terminal_and_on_the_page(cli, tmp_path):
    name = ATTACK.replace("/", "")
    Traffic(tmp_path).split(0.5, 0.5, names=("playbook.md", name)).add(0, 10, 30).add(1, 35, 5)
    done = cli("runs", "report", "runs.jsonl", "-o", "runs.html")
    page = Page(tmp_path / "runs.html")
    for text in (" ".join(done.out.split()), page.text()):
        assert f"{name} is better than playbook.md: 88% success against 25%" in text
        assert f"Switch all traffic to {name}." in text
    assert not page.all("script, img")


def test_many_turns_of_a_few_threads_prove_nothing(traffic):
    (found,), text = traffic.add(0, 0, 2, turns=30).add(1, 2, turns=30).report()
    assert (found["verdict"], [(side["threads"], side["runs"]) for side in found["sides"]]) == (
        "unclear",
        [(2, 60)] * 2,
    )
    assert "Keep the split running" in text


def test_a_ramp_while_the_traffic_gets_harder_favours_neither_side(tmp_path):
    traffic = Traffic(tmp_path).split(0.9, 0.1).add(0, 162, 18).add(1, 18, 2)
    (found,), _ = traffic.split(0.5, 0.5).add(0, 30, 70).add(1, 30, 70).report()
    assert (found["difference"], found["verdict"]) == (pytest.approx(0), "unclear")
    assert [side["threads"] for side in found["sides"]] == [280, 120]


def test_a_thread_that_a_ramp_moved_counts_once_and_only_as_it_was_first_drawn(tmp_path):
    traffic = Traffic(tmp_path).split(0.9, 0.1).add(0, 0, 1, thread="moved", failure="crash").add(1, 1)
    (found,), _ = traffic.split(0.5, 0.5).add(1, 0, 1, thread="moved").report()
    assert [(side["runs"], side["rate"]) for side in found["sides"]] == [(1, 0), (1, 1)]


def test_an_edited_candidate_starts_a_new_comparison(traffic):
    traffic.add(0, 30).add(1, 0, 30).split(0.5, 0.5, texts=("Old.", "Fixed.")).add(0, 3).add(1, 3)
    (latest, earlier), text = traffic.report()
    assert (latest["verdict"], latest["sides"][1]["threads"], earlier["verdict"]) == ("unclear", 3, "hurts")
    assert "That split has ended." in text and "Switch all traffic" not in text


def test_a_split_that_has_ended_keeps_its_verdict_and_gives_no_advice(traffic):
    traffic.add(0, 0, 30).add(1, 30)
    later = traffic.real[1] | {"time": "2030-01-03T00:00:00.000+00:00"}
    del later["split"]
    with traffic.log.open("a") as file:
        print(json.dumps(later), file=file)
    (found,), text = traffic.report()
    assert (
        found["verdict"] == "helps" and "That split has ended." in text and "Switch all traffic" not in text
    )


def test_each_candidate_is_compared_with_the_first_even_if_its_text_is_the_same(tmp_path):
    traffic = Traffic(tmp_path).split(0.4, 0.3, 0.3, texts=("Old.", "Old.", "New."))
    found, text = traffic.add(0, 10, 30).add(1, 10, 30).add(2, 38, 2).report()
    assert [(each["playbook"], each["verdict"]) for each in found] == [
        ("candidate.md", "unclear"),
        ("third.md", "helps"),
    ]
    assert "Switch all traffic to third.md" in text


def test_runs_that_were_not_drawn_at_random_are_not_compared(traffic, tmp_path):
    for name in ("playbook.md", "candidate.md"):
        options = {"playbook": tmp_path / name, "log": traffic.log}
        rg.create_reflexion_agent(actor=lambda _: "Done.", evaluator=lambda _: True, **options).invoke(
            {"task": "Hi."}
        )
    assert traffic.report()[0] == []
    (found,), text = traffic.add(0, 1).report()
    assert (found["interval"], [side["runs"] for side in found["sides"]]) == ([-1, 1], [1, 0])
    assert "do not both have a run with a known outcome" in text


@pytest.mark.parametrize(
    ("failure", "warning"), [("complaint", "get feedback"), ("unverified", "have a known outcome")]
)
def test_it_says_when_more_is_known_about_one_side(traffic, failure, warning):
    (found,), text = traffic.add(0, 10, 30, failure=failure).add(1, 40).report()
    assert f"The two sides {warning} at clearly different rates" in found["warnings"][0]
    assert found["warnings"][0] in text and "Switch all traffic" not in text
    assert found["sides"][0]["rate"] == (0.25 if failure == "complaint" else 1)


@pytest.mark.parametrize("damage", [{"chosen": 2}, {"chosen": -1}, {"playbooks": [{}]}, {"draw": None}])
def test_a_damaged_split_is_an_error_that_names_its_run(traffic, damage):
    record = traffic.real[0]
    traffic.log.write_text(json.dumps(record | {"split": record["split"] | damage}))
    with pytest.raises(ValueError, match=record["id"]):
        traffic.report()


@pytest.mark.parametrize("simulated", [(0.5, 0.5), (0.1, 0.95), (0.1, 0.7, 12)])
def test_thirty_looks_seldom_call_equal_playbooks_different(simulated):
    assert live.false_alarms(live.Traffic(*simulated), 20, simulations=150) <= 0.05


def test_a_gain_of_ten_points_is_found_within_two_thousand_threads():
    assert 500 < live.threads_needed(live.Traffic(0.5, 0.45), simulations=40) < 2000
    assert not live.has_false_alarm_in_a_ramp(random.Random(0))
