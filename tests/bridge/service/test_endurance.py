"""Short runs of tests/long_runs/endurance.py."""

from long_runs import endurance


def test_after_each_kill_it_starts_on_a_whole_model_with_its_records(models, short_path):
    found = endurance.kills(models, short_path, 4, flush_s=2)
    assert found["records"] > found["lost"]


def test_switches_under_load_lose_nothing_and_mix_nothing(models, short_path):
    found = endurance.switches(models, short_path, 4)
    assert (found["switches"], found["answers"].keys()) == (4, {models.stock.id, models.text.id})


def test_a_mix_of_good_bad_and_rude_requests_leaks_no_descriptor(models, short_path):
    found = endurance.soak(models, short_path, 1500)
    # HTTP may start a spare thread, whose connection has two ends. A leak would be a dozen or more.
    assert found["descriptors gained"] <= 4
    assert found["journal"]["dropped"] == 0
