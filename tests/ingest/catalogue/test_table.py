"""A catalogue that has been read: filtering by it, storing it, and updating it."""

import numpy as np
import pyarrow as pa
import pytest

from recsys.core.errors import InputError
from recsys.data.catalogue.features import FeatureSpace
from recsys.data.catalogue.table import Catalogue
from recsys.data.vocabulary import Vocabulary

TABLE = pa.table(
    {
        "sku": ["a", "b", "c"],
        "title": ["Green tea", "Black tea", None],
        "category": ["Food > Tee", "Food > CAFÉ", None],
        "tags": ["gift|sale, big", "gift", None],
        "price": [12.5, 3, None],
        "vector": [[0.5, -1], None, [1, 0.25]],
        "rating": [4.5, 4, 4.5],
        "stock": [1, 0, 0],
    }
)


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ({}, "abc"),
        ({"category": ["tee"]}, "a"),
        ({"Category": ["cafe\u0301", "food > tee"]}, "ab"),
        ({"tags": ["GIFT"], "category": ["food"], "price": ["3.0"]}, "b"),
        ({"tags": ["sale, big"]}, "a"),
        ({"tags": ["gif", ".*", ""]}, ""),
        ({"tags": []}, ""),
        ({"price": ["12.50"]}, "a"),
        ({"rating": ["4.50"], "stock": ["0"]}, "c"),
        ({"sku": ["c", "unknown"]}, "c"),
    ],
)
def test_a_row_matches_if_each_column_has_one_of_its_values(read, where, ids):
    assert read(TABLE).matching(where).tolist() == [id_ in ids for id_ in "abc"]


@pytest.mark.parametrize(
    ("where", "message"),
    [({"colour": ["red"]}, "It has: title, category, tags"), ({"price": ["low"]}, "of numbers")],
)
def test_a_filter_that_cannot_match_is_an_error(read, where, message):
    with pytest.raises(InputError, match=message):
        read(TABLE).matching(where)


@pytest.mark.parametrize("columns", [TABLE.column_names, ["sku"]])
def test_it_is_stored_with_its_missing_rows_and_values(read, tmp_path, columns):
    catalogue = read(TABLE.select(columns)).for_items(Vocabulary(pa.array(["x", "b", "a"])))

    catalogue.write(tmp_path / "stored")
    stored = Catalogue.read(tmp_path / "stored")

    assert stored.values.to_pydict() == catalogue.values.to_pydict() and len(stored) == 3
    assert (stored.columns, stored.in_stock.tolist()) == (
        catalogue.columns,
        catalogue.in_stock.tolist(),
    )


def test_later_rows_are_read_like_the_first_and_get_the_same_features(read):
    first = read(TABLE)
    space, features = FeatureSpace.fit(first)
    text = (
        "colour,Price,sku,tags,title,category,vector\n"
        'red,"12,50 €",new,"gift|sale, big",Green tea,Food > Tee,"[0.5, -1]"\n'
    )

    later = read(text, like=first.columns)

    assert later.values.column_names == ["title", "category", "tags", "price", "vector", "colour"]
    assert later.columns.of_kind("none") == ["colour"]
    assert space.encode(later).likeness(features)[0, 0] == pytest.approx(1)


@pytest.mark.parametrize("name", ["sku", "id", "Artikel"])
def test_new_ids_are_not_mistaken_for_a_column_whose_numbers_equal_known_ids(read, name):
    items = ["1", "2", "3"]
    first = read(pa.table({name: [1, 2, 3], "shade": [1, 1, 2]}), items)

    later = read(pa.table({name: [8, 9], "shade": [1, 2]}), items, like=first.columns)

    assert later.ids.ids.to_pylist() == ["8", "9"]


@pytest.mark.parametrize(
    ("column", "message"),
    [({"vector": [[0.1, 0.2, 0.3]]}, "vectors of 2 numbers"), ({"price": ["low"]}, "with numbers")],
)
def test_later_values_of_another_kind_are_refused(read, column, message):
    with pytest.raises(InputError, match=message):
        read(pa.table({"sku": ["a"], **column}), like=read(TABLE).columns)


@pytest.mark.parametrize("is_read_alike", [True, False])
def test_an_update_keeps_the_rows_and_columns_that_it_lacks(read, is_read_alike):
    old = read(TABLE)
    like = old.columns if is_read_alike else None
    stock = pa.table({"sku": ["new", "b", "a"], "stock": [0, 5, 0]})
    changes = pa.table({"sku": ["b", "a"], "tags": ["new", None], "price": [7.5, 7.5]})

    restocked = old.updated(read(stock, like=like))
    changed = restocked.updated(read(changes, like=like))

    assert changed.ids.ids.to_pylist() == ["a", "b", "c", "new"]
    assert np.array_equal(changed.in_stock, [False, True, False, False])
    assert restocked.values.drop_columns("stock")[:3] == old.values.drop_columns("stock")
    assert changed.values["tags"].to_pylist() == [None, ["new"], None, None]
    assert changed.values["price"].to_pylist() == [7.5, 7.5, None, None]
    assert changed.describe()[2] == old.describe()[2]


def test_a_new_count_does_not_bring_back_what_is_discontinued(read, tmp_path):
    read("sku,in_stock,discontinued\na,1,1\nb,0,0\nc,0,1\n").write(tmp_path / "old")

    counted = Catalogue.read(tmp_path / "old").updated(read("sku,qty\na,5\nb,5\nc,0\n"))
    continued = counted.updated(read("sku,is_discontinued\na,0\nb,0\nc,0\n"))

    assert counted.in_stock.tolist() == [False, True, False]
    assert continued.in_stock.tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("before", "after", "is_back"),
    [
        ("status\na,archived\nb,active", "status,qty\na,,5\nb,active,5", False),
        ("discontinued\na,x\nb,", "discontinued\na,\nb,", True),
    ],
)
def test_an_empty_cell_clears_a_mark_but_not_a_status(read, before, after, is_back):
    assert read(f"sku,{before}").updated(read(f"sku,{after}")).in_stock[0] == is_back


def test_an_update_replaces_vectors(read):
    newer = read(pa.table({"sku": ["b", "a"], "vector": [[2.0, -2.0], None]}))

    vectors = read(TABLE).updated(newer).values["vector"]

    assert vectors.to_pylist() == [None, [2, -2], [1, 0.25]]


def test_a_summary_has_no_control_characters(read):
    lines = read(pa.table({"sku": ["a", "b"], "x\x1b[2J\n": [1.5, 2]})).describe()

    assert all(line.isprintable() for line in lines) and "(number)" in lines[2]
