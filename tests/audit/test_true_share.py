import pytest

from benchmarks.replays.true_share import SIMULATIONS, measure, recorded


@pytest.mark.parametrize("labelled", [60, 100])
def test_recorded_verdicts_narrow_the_interval_and_it_still_covers(data, labelled):
    coverage, width, width_of_labels_alone = measure(recorded(data), labelled, draws=1000)
    assert coverage >= 0.93
    assert width < 0.8 * width_of_labels_alone


@pytest.mark.parametrize("name", SIMULATIONS)
def test_the_interval_covers_whatever_the_judge_is_like(name):
    assert measure(SIMULATIONS[name], 60, draws=1000)[0] >= 0.93
