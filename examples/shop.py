"""Write the files of docs/tutorial.md into a folder: a synthetic shop's orders and products."""

import sys
from datetime import timedelta
from pathlib import Path

import pyarrow.compute as pc
from pyarrow import csv

from recsys.data.synthetic import catalogue, orders


def main(folder: Path) -> None:
    rows, products = orders(customers=1_500), catalogue()
    is_later = pc.field("timestamp") > pc.max(rows["timestamp"]).as_py() - timedelta(days=2)
    tags = pc.binary_join(products["tags"], "|")
    (folder / "orders").mkdir(parents=True, exist_ok=True)
    csv.write_csv(rows.filter(~is_later), folder / "orders" / "past.csv")
    csv.write_csv(rows.filter(is_later), folder / "latest.csv")
    csv.write_csv(
        products.drop_columns("tags").append_column("tags", tags), folder / "products.csv"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
