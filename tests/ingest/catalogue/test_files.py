"""The forms of a catalogue, its ids, its stock and its limits."""

import csv
import gzip
import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys.core.errors import InputError
from recsys.core.warning_list import collecting
from recsys.data import synthetic
from recsys.data.catalogue.features import FeatureSpace
from recsys.storage import files

SHOPIFY = """\
Handle,Title,Body (HTML),Vendor,Tags,Option1 Value,Variant SKU,Variant Inventory Qty,Price,Status
a,Mug,"<p>Big, blue</p>",Acme,"gift, sale",S,a-s,0,9.50,active
a,,,,,M,a-m,4,10.50,
a,,,,,,,,,
b,Cup,<p>Small</p>,Brix,gift,S,b-s,0,5.00,active
b,,,,,M,b-m,0,5.00,
b,,,,,,,,,
c,Pot,<p>Round</p>,Acme,,S,c-s,3,20.00,draft
c,,,,,M,c-m,3,20.00,
"""


def ids_of(catalogue):
    return catalogue.ids.ids.to_pylist()


def random_catalogue(seed):
    """The synthetic shop's with more types of columns, and with values missing at random."""
    random, rows = np.random.default_rng(seed), synthetic.catalogue(seed).to_pylist()[100:170]
    for row in rows:
        row["title"] += ' für "Café", 2 Stück'
        row |= {"brand_id": int(random.integers(5)), "organic": bool(random.integers(2))}
        row["vector"] = random.standard_normal(4).round(4).tolist()
        row |= {f"emb_{n}": round(random.standard_normal(), 4) for n in range(3)}
        row |= {key: None for key in list(row)[1:] if random.random() < 0.1}
    return pa.Table.from_pylist(rows)


def cells(table, tags=json.dumps):
    yield table.column_names
    for row in table.to_pylist():
        lists = {"tags": tags, "vector": json.dumps}
        yield [lists[k](v) if k in lists and v else v for k, v in row.items()]


def as_csv(table, tags=json.dumps, **options):
    csv.writer(out := io.StringIO(), **options).writerows(cells(table, tags))
    return out.getvalue()


def saved(form, table, folder):
    path = folder / f"products.{form}"
    match form:
        case "csv":
            path.write_text(as_csv(table, ", ".join, delimiter=";"), encoding="cp1252")
        case "csv.gz":
            path.write_bytes(gzip.compress(as_csv(table, "|".join).encode("utf-16")))
        case "pandas.csv":
            table.to_pandas().to_csv(path, index=False)
        case "jsonl":
            path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
        case "json":
            path.write_text(json.dumps({"count": 70, "products": table.to_pylist()}, indent=1))
        case "xlsx":
            book = openpyxl.Workbook()
            for row in cells(table):
                book.active.append(row)
            book.save(path)
        case "parquet":
            pq.write_table(table, path, row_group_size=16)
        case "zip":
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("README.md", "Our products")
                archive.writestr("1.csv", as_csv(table[:30]))
                archive.write(saved("parquet", table[30:], folder), "2.parquet")
        case "pandas":
            return table.to_pandas().astype({"category": "category"}).set_index("item_id")
        case "polars":
            polars = pytest.importorskip("polars")
            types = {"category": polars.Categorical, "vector": polars.Array(polars.Float32, 4)}
            return polars.from_arrow(table).cast(types)
    return path


FORMS = [
    "csv",
    "csv.gz",
    "pandas.csv",
    "jsonl",
    "json",
    "xlsx",
    "parquet",
    "zip",
    "pandas",
    "polars",
]


@pytest.mark.parametrize(("seed", "form"), list(enumerate(FORMS)))
def test_every_form_gives_the_same_features_titles_and_stock(read, tmp_path, seed, form):
    table = random_catalogue(seed)
    ids = table["item_id"].to_pylist()
    expected, found = read(table, ids[:60]), read(saved(form, table, tmp_path), ids[:60])

    (_, ours), (_, theirs) = FeatureSpace.fit(expected), FeatureSpace.fit(found)

    assert found.describe() == expected.describe()
    assert expected.columns.of_kind("vector") == ["vector", "emb"]
    assert found.values.to_pylist() == expected.values.to_pylist()
    assert ids_of(found) == ids and found.titles(ids) == table["title"].to_pylist()
    assert found.in_stock.tolist() == [stock != 0 for stock in table["stock"].to_pylist()]
    assert np.array_equal(ours.likeness(ours), theirs.likeness(theirs))


def test_a_store_and_its_partitions_are_read(read, s3, tmp_path):
    for category, ids in {"tea": ["a", "b"], "coffee": ["c"]}.items():
        pq.write_table(pa.table({"sku": ids}), tmp_path / "part")
        files.copy(tmp_path / "part", files.storage_path(s3(f"shop/category={category}/0.parquet")))

    catalogue = read([s3("shop/")])

    assert ids_of(catalogue) == ["c", "a", "b"]
    assert catalogue.values["category"].to_pylist() == ["coffee", "tea", "tea"]


def test_parquet_needs_no_duckdb(tmp_path):
    pq.write_table(synthetic.catalogue(), tmp_path / "products.parquet")
    code = """import sys, pyarrow as pa
from recsys.data.vocabulary import Vocabulary
from recsys.ingest.catalogue import read_catalogue
catalogue = read_catalogue(sys.argv[1], Vocabulary(pa.array(["toys-01"])), None, None)
print(len(catalogue), "duckdb" in sys.modules)"""

    out = subprocess.check_output([sys.executable, "-c", code, tmp_path / "products.parquet"])

    assert out.split() == [b"672", b"False"]


def test_nested_values_are_columns_named_by_their_paths(read):
    rows = [
        {"sku": "a", "brand": {"name": "Acme"}, "offers": [{"color": "red"}, {"color": "blue"}]},
        {"sku": "c", "paths": [["x", "y, z"], ["x"]]},
        {"sku": "b", "brand": {"name": "Brix"}, "offers": []},
    ]
    expected = {
        "brand.name": ["Acme", None, "Brix"],
        "offers.color": [["red", "blue"], None, None],
        "paths": [None, ["x", "y, z"], None],
    }

    assert (
        read(pa.table(pa.RecordBatch.from_struct_array(pa.array(rows)))).values.to_pydict()
        == expected
    )
    assert read(json.dumps(rows)).values.to_pydict() == expected


@pytest.mark.parametrize(
    "text", ["1\n2\n9\n", "sku\n1\n2\n9", "Artikel\n1\n2\n9", "[1, 2, 9]", '{"items": [1, 2, 9]}']
)
def test_a_bare_list_of_ids_is_a_catalogue_without_features(read, text):
    catalogue = read(text, ["1", "2", "3"])

    assert ids_of(catalogue) == ["1", "2", "9"]
    assert catalogue.in_stock.all() and not catalogue.has_features


@pytest.mark.parametrize(
    ("columns", "name"),
    [
        ({"id": [1, 2, 3], "product_id": [3, 1, 2], "category_id": [1, 2, 3]}, "product_id"),
        ({"id": [3, 1, 2], "shelf": [1, 1, 2], "price": [1, 2, 3]}, "id"),
        ({"sku": ["x", "y", "z"], "item_group_id": [3, 1, 2]}, "item_group_id"),
        ({"商品编号": [3, 1, 2], "名称": ["x", "y", "z"]}, "商品编号"),
        ({"sku": [3.0, 1.0, 2.0]}, "sku"),
        ({"sku": ["3.0", " 1", "'2"]}, "sku"),
    ],
)
def test_the_ids_are_found_and_spelled_as_in_the_log(read, columns, name):
    catalogue = read(pa.table(columns), ["1", "2", "3"])

    assert (catalogue.columns.item, ids_of(catalogue)) == (name, ["3", "1", "2"])


def test_ids_are_text_and_rows_without_one_are_counted(read):
    with collecting() as warnings:
        catalogue = read("sku,name\n007,x\n7,y\n,z\n,\nNA,w\n", ["7"])

    assert catalogue.titles(["7", "007", "NA"]) == ["y", "x", "w"] and len(catalogue) == 3
    assert len(warnings) == 1 and "without an id" in warnings[0]


def test_the_rows_of_variants_are_merged(read):
    catalogue = read(SHOPIFY)

    assert ids_of(catalogue) == ["a", "b", "c"]
    assert catalogue.in_stock.tolist() == [True, False, False]
    assert catalogue.titles(["a", "b", "c"]) == ["Mug", "Cup", "Pot"]
    assert catalogue.values["Option1 Value"].to_pylist() == [["S", "M"]] * 3
    assert catalogue.values["Price"].to_pylist() == [9.5, 5, 20]
    assert catalogue.columns.of_kind("none") == ["Variant SKU", "Variant Inventory Qty", "Status"]


def test_a_variant_in_shopifys_export_has_the_title_and_status_of_its_product(read):
    catalogue = read(SHOPIFY, ["a-m", "b-m", "c-m"])

    assert catalogue.titles(["a-m", "b-m", "c-m"]) == ["Mug", "Cup", "Pot"]
    assert catalogue.ids.ids.filter(catalogue.in_stock).to_pylist() == ["a-m"]


def test_a_variant_whose_inventory_shopify_does_not_track_is_in_stock(read):
    header = "Handle,Variant SKU,Variant Inventory Tracker,Variant Inventory Qty\n"

    assert read(header + "x,a,shopify,0\ny,b,,0\n").in_stock.tolist() == [False, True]


def test_shopifys_export_may_be_a_frame_with_other_types(read):
    rows = {"URL handle": [*"xxy"], "SKU": [*"abc"], "Published": [False, None, True]}
    stock = {"Inventory tracker": ["shopify", "shopify", None], "Inventory quantity": [1, 1, 0]}

    assert read(pa.table(rows | stock)).in_stock.tolist() == [False, False, True]


def test_a_column_may_be_named_by_a_year(read):
    assert read("sku,title,2024\na,Mug,3\nb,Cup,4\n").titles(["b"]) == ["Cup"]


def test_files_with_different_columns_are_joined_by_id(read, tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/products.csv").write_text("id,title\na,Mug\nb,Cup\n")
    (tmp_path / "shop/stock.csv").write_text("sku,stock\nb,0\na,2\n")

    catalogue = read(tmp_path / "shop")

    assert catalogue.titles(["a", "b"]) == ["Mug", "Cup"]
    assert catalogue.in_stock.tolist() == [True, False]


@pytest.mark.parametrize(
    ("name", "cells", "in_stock"),
    [
        ("stock", [3, -1, None], [True, False, True]),
        ("In stock?", ["x", None, "x"], [True, False, True]),
        ("sold_out", [False, True, None], [True, False, True]),
        ("availability", ["in stock", "out_of_stock", "preorder"], [True, False, True]),
        (
            "availability",
            [f"https://schema.org/{s}" for s in ("InStock", "SoldOut", "BackOrder")],
            [True, False, True],
        ),
        ("qty_in_stock", [2, 0, 1], [True, False, True]),
        ("stock", ["10+", "0", "> 5"], [True, False, True]),
        ("Lagerbestand", [2, 0, 1], [True, False, True]),
        ("variants.available", [[False, True], [False, False], []], [True, False, True]),
        ("out_of_stock_qty", [2, 2, 0], [True] * 3),
        ("post_status", ["publish", "trash", "publish"], [True, False, True]),
        ("discontinued_flag", [0, 1, 0], [True, False, True]),
        ("available_on", ["2024-03-01", "2024-03-02", "2024-03-03"], [True] * 3),
        ("brand.active", [False] * 3, [True] * 3),
        ("status", ["new", "used", "new"], [True] * 3),
        ("quantity", ["500 g", "1 l", "6"], [True] * 3),
    ],
)
def test_an_item_is_in_stock_unless_it_is_marked(read, name, cells, in_stock):
    assert read(pa.table({"sku": ["a", "b", "c"], name: cells})).in_stock.tolist() == in_stock


def test_a_column_that_may_be_stock_but_is_not_read_gives_a_warning(read):
    with collecting() as warnings:
        catalogue = read("sku,stock_berlin,stock_paris\na,0,1\nb,1,0\n")

    assert catalogue.in_stock.all() and "name it `in_stock`" in warnings[0]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("sku,title\n", "has no rows"),
        ("sku,title\n55,Mug\n", "none of the log's items"),
        ("sku,title\n12,Mug\n7,Cup\n", "'012' without its zeros"),
        ("sku,title\n7,Cup\n4.00649E+12,Mug\n", "lost digits"),
        (pa.table({"sku": [7.0, 1e17]}), "lost digits"),
        ("7,Mug,0\n8,Cup,1\n", "must name its columns"),
        ("colour,title\nred,Mug\n", "no column of the log's ids"),
        ("item_id,product_id\n7,8\n8,7\n", "several columns"),
        ("sku,stock\n7,plenty\n", "'plenty', which is not a count"),
        ("sku,title\n7,Mug\n8,Cup,x\n9,Pot\n", "line 3"),
        (pa.table({"sku": ["7", "x" * 2049]}), "over 2,048 characters"),
        (b"PAR1 and no more", "Can't read"),
    ],
    ids=range(12),
)
def test_what_cannot_be_understood_is_refused(read, source, message):
    with pytest.raises(InputError, match=message):
        read(source, ["7", "8", "012"])


@pytest.mark.parametrize("form", ["parquet", "csv", "pandas"])
@pytest.mark.parametrize("what", ["rows", "columns", "values"])
def test_a_catalogue_past_a_limit_is_refused(read, tmp_path, monkeypatch, form, what):
    monkeypatch.setattr(f"recsys.ingest.catalogue.tables.CATALOGUE_{what.upper()}", 5)

    with pytest.raises(InputError, match=f"may have 5 {what}"):
        read(saved(form, random_catalogue(0), tmp_path))


def test_a_log_of_orders_is_refused_as_a_catalogue(read):
    log = pa.table({"customer_id": range(6), "sku": ["a", "b"] * 3, "quantity": [1] * 6})

    with pytest.raises(InputError, match="looks like a log"):
        read(log)
