import re

from benchmarks.real_models import recorded


def test_the_script_for_a_real_model_sets_both_ways_side_by_side_and_resumes(
    provider, tmp_path, monkeypatch, capsys
):
    def shop(request):
        if "playbook: short" in request:
            return "Start each order with the prefix."
        order = re.search(r"(?i)order (\d+)", request)
        return f'{{"order": "ORD-{order[1]}", "amount": 4215}}' if order and "prefix" in request else "{}"

    provider.replies = shop
    monkeypatch.setattr(recorded, "ROUNDS", 1)
    monkeypatch.setattr(
        "sys.argv", ["recorded", provider.url, "--out", str(tmp_path), "--learn=1", "--unseen=1"]
    )
    recorded.main()
    printed, calls = capsys.readouterr().out, len(provider.requests)
    assert "No playbook: 0 of 6" in printed
    counts = re.findall(r"(\w+): 1 of 6 unseen tasks, .* for (\d+) calls", printed)
    assert [name for name, _ in counts] == ["recorded", "again"]
    assert (
        sum(int(count) for _, count in counts) == calls - 6 - 3 * 6 - 2 * 7
    )  # The log, the unseen, the spare.
    recorded.main()
    assert (capsys.readouterr().out, len(provider.requests)) == (printed, calls)
