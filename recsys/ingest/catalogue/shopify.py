"""Complete the rows of Shopify's export of products, so that each variant stands on its own."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.column_names import plain

_OF_PRODUCTS = frozenset(
    [
        "title",
        "bodyhtml",
        "description",
        "vendor",
        "productcategory",
        "type",
        "tags",
        "published",
        "status",
    ]
)
_OLDER_NAMES = {
    "urlhandle": "handle",
    "inventorytracker": "variantinventorytracker",
    "inventoryquantity": "variantinventoryqty",
}


def completed(table: pa.Table) -> pa.Table:
    """Copy a product's title, status and the like from its first row to its other variants.

    A variant whose inventory isn't tracked gets the count 1. Other tables are unchanged.
    """
    names = (plain(f.name) if not pa.types.is_nested(f.type) else "" for f in table.schema)
    place = {_OLDER_NAMES.get(name, name): n for n, name in enumerate(names)}
    if "handle" not in place or not (sku := place.keys() & {"variantsku", "sku"}):
        return table

    def text(name: str) -> pa.Array:
        return table[place[name]].combine_chunks().cast(pa.string()).fill_null("")

    def is_filled(name: str) -> pa.Array:
        return pc.not_equal(text(name), "")

    product = text("handle").dictionary_encode().indices.to_numpy()
    first_row = np.unique(product, return_index=True)[1][product]
    for name in place.keys() & _OF_PRODUCTS:
        is_lacking, n = pc.and_not(is_filled("handle"), is_filled(name)), place[name]
        rows = np.where(is_lacking.to_numpy(zero_copy_only=False), first_row, range(len(table)))
        table = table.set_column(n, table.field(n), table[n].take(rows))

    if place.keys() >= {"variantinventoryqty", "variantinventorytracker"}:
        counts, is_tracked = text("variantinventoryqty"), is_filled("variantinventorytracker")
        # Counts above 0 without any tracker are kept by hand.
        if is_tracked.true_count or not pc.match_substring_regex(counts, "^[1-9]").true_count:
            n = place["variantinventoryqty"]
            is_untracked = pc.and_not(is_filled(min(sku)), is_tracked)
            counts = pc.if_else(is_untracked, "1", table[n].cast(pa.string()))
            table = table.set_column(n, table.column_names[n], counts)
    return table
