import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsys
from tests.support import NO_SPLITS, log_of, prepared

SESSION = ["coffee-03", "pets-00", "coffee-03"]
ODD = ["007", "7", "a,b", "é", "item"]


@pytest.fixture(scope="module", params=["trained", "users_trained"])
def model(request):
    return recsys.load(request.getfixturevalue(request.param)["run"])


@given(data=st.data(), k=st.integers(1, 30), seen=st.sampled_from([None, True]))
def test_a_filtered_list_is_the_best_of_what_is_allowed(model, data, k, seen):
    everything = model.recommend(SESSION, k=10_000)["items"]
    some = st.lists(st.sampled_from(everything[:40]), min_size=1)
    only, exclude = data.draw(st.none() | some), data.draw(st.none() | some)
    barred = set(exclude or ())
    if only and not set(only) - barred:
        return
    barred |= set(SESSION if seen else ())

    found = model.recommend(SESSION, k=k, only=only, exclude=exclude, exclude_seen=seen)

    assert found["items"] == [i for i in everything if i in (only or [i]) and i not in barred][:k]


def test_a_log_and_the_command_line_filter_alike(cli, trained, tmp_path):
    model = recsys.load(trained["run"])
    sold_out = model.recommend(SESSION, k=8)["items"][::2]
    (file := tmp_path / "sold-out.txt").write_text("\n".join([*sold_out[1:], "never-seen"]))
    (more := tmp_path / "banned.csv").write_text(f"sep=;\nn;sku\n1;{sold_out[0]}")
    pq.write_table(log_of(SESSION), log := tmp_path / "log.parquet")
    options = ("recommend", trained["run"], "--exclude", file, "--exclude", more, "--exclude-seen")

    one = cli(*options, "--items", ",".join(SESSION), "--json")
    cli(*options, "--input", log, "--output", tmp_path / "lists.parquet")

    expected = model.recommend(SESSION, exclude=sold_out, exclude_seen=True)["items"]
    assert len(expected) == 20 and not set(expected) & {*sold_out, *SESSION}
    assert one.json["items"] == pq.read_table(tmp_path / "lists.parquet")["item"].to_pylist()
    assert one.json["items"] == expected and "doesn't know 1 of the 5 ids" in one.err


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    data = prepared(folder / "data", log_of([*ODD, "other"]), **NO_SPLITS)
    return recsys.load(recsys.train("popular", data.path, out=folder / "run")["run"])


@pytest.mark.parametrize(
    "content",
    [
        "007\na,b\né".encode(),
        '\ufeff"007"\r\n"a,b"\r\n\r\n é \r\n'.encode(),
        "SKU\n007\na,b\né\n".replace("a,b", '"a,b"').encode("utf-16"),
        "Stock;;\nid;name;Item ID\n1;x;007\n2;y;a,b\n3;z;é\n;;\n".encode("cp1252"),
        pa.table({"stock": [1, 2, 3], "sku": ["007", "a,b", "é"]}),
    ],
)
def test_a_file_of_ids_may_be_saved_in_many_ways(odd, content, tmp_path):
    file = tmp_path / "ids"
    file.write_bytes(content) if isinstance(content, bytes) else pq.write_table(content, file)

    assert sorted(odd.recommend(["7"], only=file)["items"]) == ["007", "a,b", "é"]


def test_an_id_that_looks_like_a_header_is_an_id(odd, tmp_path):
    (file := tmp_path / "ids").write_text("item\n7\n")

    assert sorted(odd.recommend(["7"], only=file)["items"]) == ["7", "item"]


def test_filters_that_leave_little_say_so(cli, trained, tmp_path):
    def recommend(option, text):
        (tmp_path / "ids").write_text(text)
        return cli(
            "recommend", trained["run"], "--items", "pets-00", option, tmp_path / "ids", "--json"
        )

    few, unknown = recommend("--only", "pets-01\npets-02"), recommend("--exclude", "x\ny")
    assert len(few.json["items"]) == 2 and "left to offer: 2" in few.err
    assert len(unknown.json["items"]) == 20 and "doesn't know 2 of the 2 ids" in unknown.err
    assert len(recommend("--exclude", "").json["items"]) == 20
    for option, text, message in (
        ("--only", "x\ny", "doesn't know 2 of the 2 ids of --only, such as 'x'"),
        ("--only", "", "leave no item"),
        ("--exclude", "pets-01,pets-02", "one id on each line"),
    ):
        outcome = recommend(option, text)
        assert outcome.status == 2 and message in outcome.err
    assert cli("recommend", trained["run"], "--items", "pets-00", "--only", "no.txt").status == 2
