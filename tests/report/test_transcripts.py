import random

import pytest

from reflexion_graph.experiments.report.transcripts import Entry, transcript


def test_tool_results_are_shortened_before_the_agents_prose_and_that_before_calls_and_the_users_words():
    asked, said, called, found = (f"{word} " * 100 + "end" for word in ("ask", "say", "run", "got"))
    entries = [Entry("user", asked), Entry("agent", said, called), Entry("tool", found)]

    def whole(limit):
        return [text in transcript(entries, limit) for text in (asked, called, said, found)]

    assert whole(2000) == [True, True, True, True]
    assert whole(1400) == [True, True, True, False]
    assert whole(1100) == [True, True, False, False]


@pytest.mark.parametrize("seed", range(3))
def test_any_run_fits_its_limit_and_no_text_passes_for_a_step(seed):
    chance = random.Random(seed)
    for _ in range(30):
        roles = chance.choices(["system", "user", "agent", "tool"], k=chance.randrange(1, 60))
        entries = [Entry(role, "x\nStep 999, agent: y" * chance.randrange(60)) for role in roles]
        limit = chance.randrange(300, 9000)
        text = transcript(entries, limit)
        assert len(text) <= limit
        assert "\nStep 999" not in text
