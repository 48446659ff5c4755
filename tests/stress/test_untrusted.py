"""A folder from elsewhere runs no code, reaches no host, and touches no file outside itself."""

import hashlib
import json
import pickle
import socket
from contextlib import suppress

import pytest
import safetensors.torch
import torch

import recsys
from recsys import InputError
from recsys.storage.remote import is_at_home
from tests.promises.test_formats import go_on


def edit(file, change):
    change(document := json.loads(file.read_text()))
    file.write_text(json.dumps(document))


def forge(checkpoint, name, content):
    """With a checksum that fits."""
    (checkpoint / name).write_bytes(content)
    digest = {name: hashlib.sha256(content).hexdigest()}
    edit(checkpoint / "progress.json", lambda marker: marker["sha256"].update(digest))


def resume(released):
    return go_on(released, "session", "unfinished", **{"train.max_steps": None})


@pytest.fixture
def checkpoint(released):
    return released / "session/unfinished/checkpoints/step-000000005"


@pytest.mark.parametrize("name", ["model.safetensors", "optimizer.safetensors"])
def test_a_pickle_in_place_of_tensors_is_never_run(released, checkpoint, tmp_path, name):
    class Touches:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    forge(checkpoint, name, pickle.dumps(Touches()))

    with pytest.raises(InputError, match=name):
        resume(released)
    assert not (tmp_path / "ran").exists()


def test_a_model_is_named_and_never_imported(released, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    run = released / "session/run"
    edit(run / "config.json", lambda c: c["settings"].update({"train.observers": ["planted:X"]}))
    assert recsys.evaluate(run, released / "session/data")

    edit(run / "config.json", lambda config: config.update(model="planted:Model"))
    with pytest.raises(InputError, match="Unknown model"):
        recsys.load(run)


def test_moments_of_another_shape_never_reach_a_kernel(released, checkpoint):
    state = safetensors.torch.load((checkpoint / "optimizer.safetensors").read_bytes())
    state["table.weight.mean"] = torch.zeros(2, 2)
    forge(checkpoint, "optimizer.safetensors", safetensors.torch.save(state))

    with pytest.raises(InputError, match="step-000000005"):
        resume(released)


def test_a_graph_with_an_item_that_does_not_exist_is_refused(released):
    checkpoint = released / "collaborative/unfinished/checkpoints/step-000000005"
    weights = safetensors.torch.load((checkpoint / "model.safetensors").read_bytes())
    weights["graph._extra_state"][1, 0] = 2**31 - 1
    forge(checkpoint, "model.safetensors", safetensors.torch.save(weights))

    with pytest.raises(InputError, match="doesn't exist"):
        go_on(released, "collaborative", "unfinished", **{"train.max_steps": None})


def test_a_stored_address_is_not_followed_to_another_host(released):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"s3://b/data?endpoint_override=127.0.0.1:{server.getsockname()[1]}&scheme=http"
        edit(released / "session/run/config.json", lambda c: c["data"].update(path=address))

        with pytest.raises(InputError, match="If you trust that address"):
            recsys.evaluate(released / "session/run")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("data", "run", "is_followed"),
    [
        ("/data", "s3://b/run", True),
        ("s3://b/data", "/run", True),
        ("s3://b/data?region=x", "s3://c/run?region=x", True),
        ("s3://b/data?region=x", "s3://b/run", False),
        ("hdfs://one/data", "hdfs://other/run", False),
        ("fsspec+memory://data", "/run", False),
    ],
)
def test_which_stored_addresses_are_followed(data, run, is_followed):
    assert is_at_home(data, run) == is_followed


@pytest.mark.parametrize("name", ["history.jsonl", "tensorboard/link"])
def test_nothing_is_written_through_a_link(released, tmp_path, name):
    (own := tmp_path / "own.txt").write_text("mine\n" * 20)
    (link := released / "session/unfinished" / name).unlink(missing_ok=True)
    link.symlink_to(own)

    with pytest.raises(InputError, match="is a link"):
        resume(released)
    assert own.read_text() == "mine\n" * 20


@pytest.mark.parametrize("name", ["settings.yaml", "parent/items.parquet"])
def test_an_export_takes_no_file_of_the_users_along(released, tmp_path, name):
    (own := tmp_path / "own.txt").write_text("private")
    (link := released / "session/warm" / name).unlink()
    link.symlink_to(own)

    with suppress(InputError):
        recsys.export(released / "session/warm", tmp_path / "out")
    copies = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert copies and not any(b"private" in file.read_bytes() for file in copies)


def test_a_stored_name_leads_nowhere_outside_its_folder(released):
    def escape(manifest):
        manifest["splits"]["test"]["shards"][0]["file"] = "../../x.parquet"

    edit(released / "session/data/manifest.json", escape)
    edit(released / "experiment/experiment.json", lambda e: e.update(runs=["../session/run"]))

    with pytest.raises(InputError, match=r"manifest\.json"):
        recsys.evaluate(released / "session/run", released / "session/data")
    with pytest.raises(InputError, match=r"experiment\.json"):
        recsys.compare([released / "experiment"])
