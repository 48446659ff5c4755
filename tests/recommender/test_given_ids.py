"""Ids in filters and requests are read as the log's were, or refused."""

import gzip
import json
import sqlite3
import uuid
from collections import namedtuple
from contextlib import closing
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import recsys
from recsys import InputError
from recsys.data.ids.values import id_of
from recsys.data.request import Request
from recsys.data.vocabulary import Vocabulary
from recsys.recommender.assortment import Assortment
from recsys.recommender.filters import FilterCompiler
from tests.support import NO_SPLITS, ROOT, prepared

CASES = ROOT / "tests" / "cases"
NUMBERS = ["1", "5", "1434", "1437", "1439", "1440", "2000"]
BOTH = ["1434", "1437"]
Row = namedtuple("Row", ["name", "sku"])


def run_on(log, folder, **options):
    data = prepared(folder / "data", CASES / log, **NO_SPLITS, **options)
    return recsys.train("popular", data.path, out=folder / "run")["run"]


@pytest.fixture(scope="module")
def numeric(tmp_path_factory):
    return run_on("numeric-ids.csv", tmp_path_factory.mktemp("numeric"))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="ids"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def filter_of(ids, only=None, exclude=None):
    items = Vocabulary(pa.array(ids))
    compiler = FilterCompiler(Assortment(items, None, items), "item_id", None)
    return compiler.compile(Request(1, only, exclude, False)).filter


def excluded(given, ids=NUMBERS):
    return np.array(ids)[filter_of(ids, exclude=given).barred].tolist()


def allowed(given, ids=NUMBERS):
    return np.array(ids)[~filter_of(ids, only=given).barred].tolist()


@pytest.mark.parametrize("name", ["floats", "name-then-sku", "id-then-item-no"])
def test_the_command_excludes_what_a_file_lists(cli, numeric, name):
    asked = ("recommend", numeric, "--items", 1437, "--json")

    found = cli(*asked, "--exclude", CASES / f"exclude-{name}.csv").json["items"]

    assert set(found) == set(cli(*asked).json["items"]) - set(BOTH)


def test_the_command_offers_only_what_is_in_stock(cli, numeric):
    found = cli("recommend", numeric, "--items", 1437, "--only", CASES / "only-stock.csv", "--json")

    assert found.json["items"] == ["1434"]


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8", "utf-16"])
def test_each_file_has_its_own_encoding(cli, tmp_path, saved, encoding):
    run = run_on("cp1251.csv", tmp_path, encoding="cp1251")
    log = saved((CASES / "utf8-requests.csv").read_text("utf-8").encode(encoding), "log")
    file = saved((CASES / "exclude-cp1251.txt").read_text("cp1251").encode(encoding))

    cli("recommend", run, "--input", log, "--exclude", file, "--output", tmp_path / "o.parquet")

    everything = recsys.load(run).recommend(["чайник-5"])["items"]
    found = pq.read_table(tmp_path / "o.parquet")["item"].to_pylist()
    assert "чайник-5" in everything and set(found) == set(everything) - {"чайник-5"}


def rows_of(query, factory=None):
    with closing(sqlite3.connect(":memory:")) as db:
        db.row_factory = factory
        return db.execute(query).fetchall()


NAMED = "SELECT 'mug' AS name, 1434 AS sku UNION ALL SELECT 'pot', 1437"
OBJECTS = {
    "floats": lambda: [1434.0, None, 1437.0, float("nan")],
    "decimals": lambda: (Decimal("1434.00"), Decimal("1437")),
    "text of floats": lambda: ["1434.0", " 1437 "],
    "bytes": lambda: [b"1434", b"1437"],
    "generator": lambda: (n for n in (1434, 1437)),
    "keys": lambda: {1434: "mug", 1437: "pot"},
    "array": lambda: np.array([1434, 1437], np.float32),
    "column vector": lambda: np.array([[1434], [1437]]),
    "records": lambda: np.array([("a", 1434), ("b", 1437)], [("name", "U1"), ("sku", int)]),
    "tensor": lambda: torch.tensor([1434.0, 1437.0], requires_grad=True),
    "tensors": lambda: list(torch.tensor([1434, 1437])),
    "series": lambda: pd.Series([1434, None, 1437], index=[1, 5, 2000]),
    "nullable series": lambda: pd.Series([1434, None, 1437], dtype="Int64"),
    "categories": lambda: pd.Series([1434, 1437], dtype="category"),
    "series by item": lambda: pd.Series([1, 5], pd.Index([1434, 1437], name="sku"), name="qty"),
    "index": lambda: pd.Index([1434, 1437]),
    "frame": lambda: pd.DataFrame({"Product": ["mug", "pot"], "SKU": [1434.0, 1437.0]}),
    "unnamed frame": lambda: pd.DataFrame([1434, 1437]),
    "polars series": lambda: pl.Series([1434.0, None, 1437.0]),
    "polars frame": lambda: pl.DataFrame({"id": [1, 5], "item": [1434, 1437]}),
    "arrow array": lambda: pa.chunked_array([[1434.0], [None, 1437.0]]),
    "arrow table": lambda: pa.table({"item": pa.array(BOTH).dictionary_encode()}),
    "columns": lambda: {"name": ["mug", "pot"], "sku": [1434, 1437]},
    "tuples": lambda: rows_of("SELECT 1434 UNION ALL SELECT 1437"),
    "database rows": lambda: rows_of(NAMED, sqlite3.Row),
    "named tuples": lambda: [Row("mug", 1434), Row("pot", 1437)],
    "dicts": lambda: [{"sku": 1434, "name": "mug"}, {"sku": 1437}],
}


@pytest.mark.parametrize("make", OBJECTS.values(), ids=OBJECTS)
def test_any_object_gives_its_ids(numeric, make):
    model = recsys.load(numeric)

    assert excluded(make()) == allowed(make()) == BOTH
    found = model.recommend(make(), exclude_seen=True)
    assert found == model.recommend(BOTH, exclude_seen=True)


def test_a_cursor_names_its_columns():
    with closing(sqlite3.connect(":memory:")) as db:
        assert excluded(db.execute(NAMED)) == BOTH


@pytest.mark.parametrize(
    "empty", [[], {}, np.array([]), pd.DataFrame(), pd.DataFrame({"a": [], "sku": []})]
)
def test_an_empty_list_excludes_nothing(empty):
    assert excluded(empty) == []


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (1434, "must be a list of ids"),
        ("", "path of a file of ids is empty"),
        (b"1434", "must be a list of ids"),
        (torch.tensor(1434), "must be a list of ids"),
        (pd.Series([True, False]), "not a mask"),
        ([("mug", 1434)], "can't be told apart"),
        ([1434, [1437]], "is not an id"),
        ([object()], "is not an id"),
        (["1434,1437"], "contains the id '1434'"),
        ([2.0**60], "lost digits"),
        ([float("inf")], "lost digits"),
        (pd.Series([20_000_001], dtype="float32"), "lost digits"),
        (pl.Series([20_000_001], dtype=pl.Float32), "lost digits"),
        (torch.tensor([20_000_001.0]), "lost digits"),
        (torch.tensor([1434.0], dtype=torch.bfloat16), "can't hold ids"),
        (pd.DataFrame({"a": [1434], "b": [1437]}), "no column with a name like"),
        (pd.DataFrame({"sku": [1434], "product": [1437]}), "several columns"),
    ],
)
def test_an_object_that_is_no_list_of_ids_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        excluded(given)


@pytest.mark.parametrize(
    "content",
    [
        "1434.00\n1.437000000000000000e+03\n",
        '="1434"\n\'1437\n',
        "1434\u00a0\n\u200b1437,\n",
        "# recalled\n1434\n1437\n",
        "sku,note\n1434,spring\n1437,\n",
        "sku,longitude,margin\n1434,-73.98,0\n1437,-74.01,0.25\n",
        ",sku\n0,1434\n1,1437\n",
        "Product;;\nName;SKU;Price\nmug;1434;0\npot;1437;4,50\nTotal;;\n",
        'name , sku\n"mug, blue" , "1434" \nname , sku\npot , 1437\n',
        "item_id,sku\n1434,1\n1437,5\n",
        "[1434, 1437.0]",
        '{"count": 2, "items": ["1434", "1437"]}',
        '[\n {"product": {"sku": 1434}},\n {"product": {"sku": 1437}}\n]',
        '{"sku": 1434, "tags": ["a"]}\n{"sku": 1437}\n',
    ],
)
def test_any_text_file_gives_its_ids(saved, content):
    assert excluded(saved(content)) == allowed(saved(content)) == BOTH


def test_any_binary_file_gives_its_ids(saved, tmp_path):
    frame = pd.DataFrame({"name": ["mug", "?", "pot"], "sku": [1434, None, 1437]})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_feather(tmp_path / "a.arrow")
    saved(gzip.compress(frame.to_csv().encode()), "a.csv.gz")

    assert [excluded(file) for file in tmp_path.iterdir()] == [BOTH] * 3


@pytest.mark.parametrize(
    ("ids", "content", "message"),
    [
        (NUMBERS, "1434 1437\n", "contains the id '1434'"),
        (NUMBERS, "1439\n1434 # recalled\n", "contains the id '1434'"),
        (NUMBERS, 'sku,why\n"1434, 1437",recall\n', "contains the id '1434'"),
        (NUMBERS, "1434,0\n", "contains the id '1434'"),
        (NUMBERS, "id,ref\n1439,1434\n", "several columns"),
        (NUMBERS, "id,product\n1439,mug\n", "several columns"),
        (NUMBERS, ",product\n1434,mug\n", "several columns"),
        (NUMBERS, "product,ref\nmug,1434\n", "several columns"),
        (NUMBERS, "name,sku\nmug, blue,1434\n", "line 2: the row has more than 2"),
        (NUMBERS, "name,sku\nmug,1439\n1434\n", "line 3: the row has fewer than 2"),
        (NUMBERS, 'name,sku\n"mug,1434\npot,1437\n', "quote is not closed"),
        (NUMBERS, "Blue mug\nTeapot\n", "no id like the model's"),
        (NUMBERS, "5\n1.434\n", "may be the model's '1434'"),
        (NUMBERS, "5\n001434\n", "with zeros before it"),
        (NUMBERS, "5\n4.00649E+12\n", "lost digits"),
        (NUMBERS, '["1434", ', "Can't read"),
        (NUMBERS, b"PK\3\4", "not a complete .xlsx workbook"),
        (["00123", "12345", "x"], "123\n12345\n", "'00123' without its zeros"),
        (["sku-1", "sku-2"], "SKU-1\n", "Letter case"),
        (["чай-1", "x", "y"], "x\n???-1\n", "without its letters"),
        (["чай-1", "x", "y"], "чай-1\nx".encode("cp1251"), "Save the file as UTF-8"),
    ],
)
def test_a_file_that_could_let_an_item_through_is_refused(saved, ids, content, message):
    with pytest.raises(InputError, match=message):
        excluded(saved(content), ids)


def test_ids_that_only_look_alike_stay_apart(saved):
    ids = ["007", "7", "08", "a", "A", "7.5"]

    assert excluded(saved("7\na\n"), ids) == ["7", "a"]
    assert excluded(saved("007\n8\n"), ids) == ["007"]
    assert excluded(["8", None], ids) == []


def test_an_item_is_barred_in_each_spelling_that_the_log_has():
    ids = ["7", "7.0", "8.0", "9"]

    assert excluded([7, 8], ids) == ["7", "7.0", "8.0"]
    assert allowed([7, 8], ids) == ["7", "8.0"]


@pytest.mark.parametrize(
    ("column", "yes", "no"),
    [
        ("in_stock", "TRUE", "FALSE"),
        ("Is Active", "x", ""),
        ("Qty", "1,200", "-3"),
        ("stock", "2.0", "0.0"),
        ("stock", "7", ""),
        ("Bestand", "2,5", "0"),
        ("qty_in_stock", "2.5", "0"),
        ("availability", "In stock", "out_of_stock"),
        ("status", "active", "draft"),
        ("sold_out", "", "yes"),
        ("discontinued", "0", "1"),
    ],
)
def test_a_stock_list_offers_what_is_for_sale_and_excludes_every_row(saved, column, yes, no):
    file = saved(f"sku;price;{column}\n1434;0;{yes}\n1437;5;{no}\n")

    assert allowed(file) == allowed(pd.read_csv(file, sep=";")) == ["1434"]
    assert excluded(file) == BOTH


def test_an_empty_count_yields_only_to_a_column_that_says_in_stock(saved):
    assert allowed(saved("sku,In stock?,Stock\n1434,1,\n1437,0,\n1439,1,0\n1440,1,5\n")) == [
        "1434",
        "1440",
    ]
    assert allowed(saved("sku,status,qty\n1434,active,5\n1437,active,\n")) == ["1434"]


def test_a_variant_in_shopifys_export_has_the_status_of_its_product(saved):
    rows = ["a,active,1434,2", "a,,1437,3", "b,draft,1439,2", "b,,1440,3"]
    file = saved("\n".join(["Handle,Status,Variant SKU,Variant Inventory Qty", *rows]))

    assert allowed(file) == BOTH


def test_a_folder_may_say_what_is_in_stock(tmp_path):
    table = pa.table({"sku": BOTH, "in_stock": [True, False]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["in_stock"])

    assert allowed(tmp_path) == ["1434"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sku,Lager\n1434,3\n1437,0\n", "'Lager'"),
        ("sku,\n1434,1\n1437,0\n", "may say which items"),
        ("sku,size_in_stock\n1434,1\n1437,0\n", "'size_in_stock'"),
        ("sku,online\n1434,x\n1437,\n", "'online'"),
        ("sku,note\n1434,new\n1437,Sold out\n", "'note'"),
        ("sku,in_stock\n1434,1\n1437,soon\n", "'soon'"),
        ("sku,qty\n1434,1\n1434,0\n", "in one row and not in another"),
        ("sku,in_stock\n1434,0\n", "leave no item"),
        ('{"1434": true, "1437": false}', "no column with a name like"),
    ],
)
def test_a_stock_list_that_is_unclear_is_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        allowed(saved(content))


def test_a_filter_knows_which_unknown_ids_it_bars(saved):
    asked = ["71", "72", "73", "74.0"]
    stock = saved("sku,qty\n1434,1\n71,1\n72,0\n74,2\n")

    assert filter_of(NUMBERS).bars_unknown(asked).tolist() == [False] * 4
    assert filter_of(NUMBERS, None, [71.0, 74]).bars_unknown(asked).tolist() == [1, 0, 0, 1]
    assert filter_of(NUMBERS, stock, ["71"]).bars_unknown(asked).tolist() == [1, 1, 1, 0]


def test_a_click_without_an_id_is_left_out_with_its_time(trained):
    model, times = recsys.load(trained["run"]), [1_700_000_000 + n for n in (0, 9, 50)]

    found = model.recommend(pd.Series(["pets-00", None, "pets-01"]), times=times)

    assert found == model.recommend(["pets-00", "pets-01"], times=times[::2])


def test_users_and_logs_of_requests_may_have_floats(tmp_path, saved):
    model = recsys.load(run_on("numeric-ids.csv", tmp_path, task="collaborative"))
    own = model.recommend(user="17850")["items"]

    model.recommend_all(tmp_path / "o.parquet", log=saved(f"user,item\n17850.0,{own[0]}.0\n"))

    assert pq.read_table(tmp_path / "o.parquet")["item"].to_pylist() == own[1:]
    assert model.recommend(user=np.float64(17850))["items"] == own


@pytest.mark.parametrize(
    "values",
    [
        [17.0, 2.5, -3.0, 1e15],
        [Decimal("17.00"), Decimal("2.50")],
        [b"a", b"7"],
        [uuid.UUID(int=1), uuid.UUID(int=2)],
    ],
)
def test_a_value_is_the_id_that_it_is_in_a_log(tmp_path, values):
    log = pa.table({"session": ["s"] * len(values), "item": values})

    ids = prepared(tmp_path / "data", log, **NO_SPLITS).all_items.ids.to_pylist()

    assert set(ids) == set(map(id_of, values))


TEXT_IDS = st.text("ab07 ,;|\"'é茶-.", min_size=1, max_size=5).filter(lambda s: s == s.strip())


@given(data=st.data(), ids=st.lists(TEXT_IDS, min_size=2, max_size=8, unique=True))
def test_a_listed_item_is_barred_however_the_list_is_saved(tmp_path_factory, data, ids):
    listed = data.draw(st.lists(st.sampled_from(ids), min_size=1, unique=True))
    columns = data.draw(st.permutations(["Name", "SKU", "price"]))
    frame = pd.DataFrame({"Name": "a mug", "SKU": listed, "price": 9.5})[columns]
    file = tmp_path_factory.getbasetemp() / "listed"
    if separator := data.draw(st.sampled_from([",", ";", "\t", None])):
        encoding = data.draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
        frame.to_csv(file, sep=separator, encoding=encoding, index=data.draw(st.booleans()))
    else:
        file.write_text(json.dumps(listed))

    assert set(excluded(file, [*ids, "other"])) >= set(listed)
    assert set(allowed(file, [*ids, "other"])) == set(listed)
