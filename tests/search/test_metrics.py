from tests.observers.prometheus.scraper import samples, scraping, value


def test_trials_follow_each_other_in_a_slot(tune):
    with scraping() as (port, texts):
        result = tune({"train.lr": [1e30, 0.02]}, search="grid", metrics_port=port)

    everything = [sample for text in texts for sample in samples(text)]
    assert {(s.labels["run"], s.labels.get("slot", "0")) for s in everything} == {("search", "0")}
    assert {s.value for s in everything if s.name == "recsys_trial_number"} >= {0, 2}
    assert any(s.name == "recsys_validation_score" for s in everything)
    assert value(texts[-1], "recsys_trial_number") == result["best"]["trial"]
    assert value(texts[-1], "recsys_step") == result["best"]["steps"]
    assert [s.value for s in samples(texts[-1], "recsys_status", status="finished")] == [1, 1]
    assert value(texts[-1], "recsys_trials_total", status="diverged") == 1
    assert value(texts[-1], "recsys_restarts_total", slot="0") == 0
