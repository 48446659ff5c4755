"""How a catalogue's columns are understood."""

import numpy as np
import pyarrow as pa
import pytest

from recsys.core.errors import InputError
from recsys.data.catalogue.features import FeatureSpace

ROWS = 40
IDS = [f"p{n}" for n in range(ROWS)]


def cycled(*values):
    return [values[n % len(values)] for n in range(ROWS)]


def numbered(form):
    return [form.format(n) for n in range(ROWS)]


@pytest.fixture
def one(read):
    """A catalogue with this one column."""
    return lambda name, cells: read(pa.table({"sku": IDS, name: cells}), IDS)


@pytest.mark.parametrize(
    ("name", "cells", "kind", "first"),
    [
        ("x", numbered("Green tea no. {}, loose"), "text", "Green tea no. 0, loose"),
        ("x", numbered("有机绿茶{}号，散装"), "text", "有机绿茶0号，散装"),  # noqa: RUF001
        ("Name", cycled("1984", "2001"), "text", "1984"),
        ("title", cycled("[b]x[/b]", "[new]"), "text", "[b]x[/b]"),
        ("x", cycled("<p>a > b, " + "c" * 50 + "</p>", "<p>b > a</p>" * 5), "text", None),
        (
            "x",
            [
                [
                    "A long sentence about this fine product",
                    "And another that is longer still than that",
                ]
            ]
            * ROWS,
            "text",
            None,
        ),
        ("x", cycled("tea", "coffee"), "category", "tea"),
        (
            "x",
            cycled("Home, Garden & DIY", "Toys", "Food, Drink"),
            "category",
            "Home, Garden & DIY",
        ),
        ("x", cycled(True, False), "category", "true"),
        ("x", cycled("True", "False"), "category", "true"),
        ("category_id", cycled(3, 14), "category", "3"),
        ("brand_id", cycled("3.0", "14.0", None), "category", "3"),
        ("x", cycled("007", "7"), "category", "007"),
        ("x", cycled("1 kg", "500 g"), "category", "1 kg"),
        ("shelfId", cycled(3.0, 14.0), "category", "3"),
        ("x", cycled("A > B > C", "A > D"), "tags", ["A", "B", "C", "A > B", "A > B > C"]),
        ("x", cycled("A, B > C", "A, B > D"), "tags", ["A, B", "C", "A, B > C"]),
        ("Categories", cycled("A > B, C", "C"), "tags", ["A", "B", "A > B", "C"]),
        ("x", cycled("a|b", "b|c", "a|c"), "tags", ["a", "b"]),
        ("x", cycled("a; b", "b; c", "a"), "tags", ["a", "b"]),
        ("x", cycled("1,2,3", "2,3", "1"), "tags", ["1", "2", "3"]),
        ("tags", cycled("a, b, a", "c"), "tags", ["a", "b"]),
        ("x", cycled('["a, b", "caf\\u00e9", "5\\""]', "[]"), "tags", ["a, b", "café", '5"']),
        ("x", cycled("['a', \"b's\"]", "['c']"), "tags", ["a", "b's"]),
        ("x", cycled("['a' 'b']", "['c']"), "tags", ["a", "b"]),
        ("x", cycled("[ 1 25]", "[3]"), "tags", ["1", "25"]),
        ("x", cycled('{a,"b c"}', "{}"), "tags", ["a", "b c"]),
        ("x", cycled('[{"name": "Drama"}, {"name": "War"}]', "[]"), "tags", ["Drama", "War"]),
        ("x", cycled([["a", "b"], ["c"]], []), "tags", ["a", "b", "c"]),
        ("x", cycled([1, 2], [2, 3]), "tags", ["1", "2"]),
        ("sizes", cycled([7.5, 8.0], [8.0, 8.5]), "tags", ["7.5", "8"]),
        ("x", cycled(12.5, 3.0, None), "number", 12.5),
        ("x", cycled(250, 500), "number", 250),
        ("price", list(range(100, 100 + ROWS)), "number", 100),
        ("x", cycled("12,50 €", "3,00 €"), "number", 12.5),
        ("x", cycled("1.299 €", "3,50 €"), "number", 1299),
        ("x", cycled("1\u202f299,50", "3,5"), "number", 1299.5),
        ("x", cycled("$1,299.00", "$5.00", "N/A"), "number", 1299),
        ("x", cycled("15.00 USD", "5.00 USD"), "number", 15),
        ("x", cycled("CHF 1'299.50", "CHF 5.00"), "number", 1299.5),
        ("x", cycled("\uff11\uff12.5", "3"), "number", 12.5),
        ("price", cycled("1.5", "2", "on request"), "number", 1.5),
        ("sales_price", cycled(1.5, 2), "number", 1.5),
        ("x", cycled([0.25, -1.0], None), "vector", [0.25, -1]),
        ("x", cycled("[0.25, -1e0]", "[]"), "vector", [0.25, -1]),
        ("x", cycled("[ 0.25 -1.\n 2. ]", None), "vector", [0.25, -1, 2]),
        ("x", cycled("0.25;-1;2", None), "vector", [0.25, -1, 2]),
        ("embedding", cycled([1, 2], [3, 4]), "vector", [1, 2]),
    ],
)
def test_a_column_is_a_feature_of_its_kind(one, name, cells, kind, first):
    catalogue = one(name, cells)

    assert catalogue.columns.of_kind(kind) == [name]
    assert first is None or catalogue.values[name][0].as_py() == first


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("x", IDS, "ids"),
        ("x", list(range(ROWS)), "ids"),
        ("x", numbered("AB-{}"), "ids"),
        ("x", [4006381333931.0 + n for n in range(ROWS)], "ids"),
        ("x", [[f"v{n}", f"w{n}"] for n in range(ROWS)], "ids"),
        ("GTIN", cycled("0012", "0013"), "ids"),
        ("Unnamed: 0", cycled(1, 2), "ids"),
        ("x", numbered("https://shop.example/p/{}"), "addresses"),
        ("x", numbered("img/{} a.JPG"), "addresses"),
        ("x", cycled("a@shop.example", "b@shop.example"), "addresses"),
        ("x", cycled(["http://a/1"], ["http://a/2"]), "addresses"),
        ("Handle", cycled("green-tea", "black-tea"), "addresses"),
        ("in_stock", cycled(1, 0), "stock"),
        ("stock_berlin", cycled(1, 7), "unclear stock column"),
        ("x", cycled("EUR"), "constant"),
        ("x", cycled(None, ""), "empty"),
        ("x", cycled(b"\xff\xd8"), "empty"),
        ("x", cycled("2024-01-02", "2024-03-04 10:00"), "dates"),
        ("created_at", cycled(1_700_000_000, 1_700_000_001), "dates"),
        *(
            (name, cycled(3, 4.5), "may leak future sales")
            for name in ("sales_last_year", "reviewCount", "n_orders", "avg_rating", "updated_at")
        ),
    ],
)
def test_a_column_is_no_feature_and_says_why(one, name, cells, reason):
    catalogue = one(name, cells)

    assert [(c.kind, c.reason) for c in catalogue.columns.others] == [("none", reason)]
    assert not catalogue.has_features
    assert f"{name} ({reason})" in catalogue.describe()[-1]


def test_numbered_columns_are_one_vector_in_their_order(read):
    numbers = np.random.default_rng(0).standard_normal((3, 12)).astype(np.float32)
    columns = {f"emb_{n}": numbers[:, n] for n in sorted(range(12), key=str)}
    others = {"size1": [1.5, 2, 3], "size2": [2.5, 1, 3]}

    catalogue = read(pa.table({"sku": ["a", "b", "c"], **columns, **others}))

    assert catalogue.values["emb"].to_pylist() == numbers.tolist()
    assert catalogue.columns.of_kind("number") == list(others)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (cycled([0.1, 0.2], [0.1, 0.2], [0.3]), "vectors of 2 numbers, but has one of 1"),
        (cycled([0.1] * 4097), "The limit is 4,096"),
    ],
)
def test_bad_vectors_are_refused(one, cells, message):
    with pytest.raises(InputError, match=message):
        one("vector", cells)


@pytest.mark.parametrize(
    ("header", "title"),
    [
        ("brand_name,description,Product Name", "Product Name"),
        ("brand,description,title_en", "title_en"),
        ("brand,description,vendor", "description"),
        ("brand,category,vendor", None),
    ],
)
def test_the_title_is_chosen_by_name_or_is_the_first_short_text(read, header, title):
    assert read(f"sku,{header}\na,x y,x z,x w\nb,y y,y z,y w\n").columns.title == title


def test_html_and_letter_case_make_no_difference_to_features_and_titles_stay_as_given(read):
    rich = '<style>p {color: red}</style><p class="x">Caf&eacute; &amp; TEA</p>'
    table = {"title": [rich, "café tea", "p color red x amp"], "brand": ["ACME", "acme", "other"]}
    catalogue = read(pa.table({"sku": ["a", "b", "c"], **table}))

    _, features = FeatureSpace.fit(catalogue)

    assert features.likeness(features)[0] == pytest.approx([1, 1, 0])
    assert catalogue.titles(["a", "unknown"]) == [rich, None]
