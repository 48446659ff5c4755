"""Complete the rows of Shopify's export of products, so that each variant stands on its own."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.column_names import plain

_OF_PRODUCTS = frozenset(
    ("title", "bodyhtml", "vendor", "productcategory", "type", "tags", "published", "status")
)


def completed(table: pa.Table) -> pa.Table:
    """Copy a product's title, status and the like from its first row to its other variants.

    A variant whose inventory isn't tracked gets the count 1. Other tables are unchanged.
    """
    place = {plain(f.name): n for n, f in enumerate(table.schema) if f.type == pa.string()}
    if not place.keys() >= {"handle", "variantsku"}:
        return table

    def cells(name: str) -> pa.Array:
        return table[place[name]].combine_chunks().fill_null("")

    def with_cells(name: str, where: pa.Array, new: pa.Array | str) -> pa.Table:
        n = place[name]
        return table.set_column(n, table.field(n), pc.if_else(where, new, table[n]))

    product = cells("handle").dictionary_encode().indices.to_numpy()
    first_row = np.unique(product, return_index=True)[1][product]
    for name in place.keys() & _OF_PRODUCTS:
        is_lacking = pc.and_(pc.equal(cells(name), ""), pc.not_equal(cells("handle"), ""))
        table = with_cells(name, is_lacking, table[place[name]].take(first_row))

    if place.keys() >= {"variantinventoryqty", "variantinventorytracker"}:
        is_tracked = pc.not_equal(cells("variantinventorytracker"), "")
        if is_tracked.true_count:
            is_counted = pc.not_equal(cells("variantinventoryqty"), "")
            table = with_cells("variantinventoryqty", pc.and_not(is_counted, is_tracked), "1")
    return table
