"""The commands that make lists of items: recommend and similar."""

import logging
from collections.abc import Mapping
from typing import Annotated, Any

from typer import Option

from recsys.api.trained_runs import load
from recsys.cli import options, show, show_lists
from recsys.core.errors import InputError, quoted

_log = logging.getLogger(__name__)

Output = Annotated[
    str | None,
    Option("--output", "--out", metavar="FILE", help="A .parquet or .csv file for many lists."),
]
Count = Annotated[int, Option("-k", help="How many items.")]
Catalogue = Annotated[
    str | None,
    Option(metavar="FILE", help="Today's catalogue: new items come in, and sold-out ones go."),
]
Only = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="Offer only these: ids, or a stock list. Repeatable."),
]
Exclude = Annotated[list[str] | None, Option(metavar="FILE", help="Never offer these. Repeatable.")]
Where = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=VALUE", help="Offer only items with this catalogue value. Repeatable."),
]


def recommend(
    run: options.RunFolder,
    items: Annotated[
        list[str] | None,
        Option(metavar="A,B,C", help="A session's clicks or a user's new items, oldest first."),
    ] = None,
    user: Annotated[str | None, Option(metavar="U", help="A user of the run's data.")] = None,
    input: Annotated[
        str | None, Option(metavar="LOG", help="Recommend for each session or user of this log.")
    ] = None,
    output: Output = None,
    actions: Annotated[
        list[str] | None,
        Option(metavar="A,A,A", help="The items' kinds of events, such as view, cart or shown."),
    ] = None,
    times: Annotated[
        list[str] | None, Option(metavar="T,T,T", help="The items' times: ISO 8601 or Unix time.")
    ] = None,
    at: Annotated[str | None, Option(metavar="T", help="The time of the request.")] = None,
    k: Count = 20,
    catalogue: Catalogue = None,
    where: Where = None,
    only: Only = None,
    exclude: Exclude = None,
    exclude_seen: Annotated[
        bool, Option("--exclude-seen", help="Leave out a session's or a history's own items.")
    ] = False,
    explain: Annotated[bool, Option("--explain", help="Give each item's main reason.")] = False,
    no_fallback: Annotated[
        bool,
        Option("--no-fallback", help="Don't fall back to trending items for an unknown visitor."),
    ] = False,
    workers: options.Workers = None,
    json: options.Json = False,
    **log_options: Any,
) -> None:
    """Recommend the next items of a session, or items for users."""
    if output is None and (input, workers) != (None, None):
        option = "--workers" if input is None else "--input"
        raise InputError(f"{option} needs --output, a .parquet or .csv file.")
    if input is None and log_options:
        raise InputError(f"{options.option_for(next(iter(log_options)))} needs --input.")
    if output is not None and any(each is not None for each in (items, user, times, actions)):
        raise InputError("--output takes none of --items, --user, --times and --actions.")
    options.check_text(user, *(items or ()), *(actions or ()), *(where or ()))
    shared = _filters(only, exclude, where)
    shared |= {"at": at, "k": k, "exclude_seen": exclude_seen or None, "explain": explain}
    shared["fallback"] = not no_fallback
    model = load(run, catalogue=catalogue)
    if output is not None:
        lists = model.recommend_all(
            output, log=input, log_options=log_options, workers=workers, **shared
        )
        show.result(lists, show_lists.file, as_json=json)
        return
    result = model.recommend(
        None if items is None else options.parse_list(items),
        user=user,
        actions=None if actions is None else options.parse_list(actions),
        times=None if times is None else options.parse_list(times),
        **shared,
    )
    if unknown := result["unknown_items"]:
        more = ", ..." if len(unknown) > 10 else ""
        _log.info("Unknown to the model: %s%s.", ", ".join(map(quoted, unknown[:10])), more)
    _show_list(result, k, as_json=json)


def similar(
    run: options.RunFolder,
    item: Annotated[str | None, Option(metavar="A", help="The item to list others for.")] = None,
    output: Output = None,
    by: Annotated[
        str,
        Option(metavar="together|alike", help="What goes with the item, or what could replace it."),
    ] = "together",
    k: Count = 20,
    catalogue: Catalogue = None,
    where: Where = None,
    only: Only = None,
    exclude: Exclude = None,
    json: options.Json = False,
) -> None:
    """List the items that go with an item, or that are like it."""
    if (item is None) == (output is None):
        raise InputError("Give either --item, or --output for the lists of all items.")
    options.check_text(item, *(where or ()))
    shared: dict[str, Any] = _filters(only, exclude, where) | {"by": by, "k": k}
    model = load(run, catalogue=catalogue)
    if output is not None:
        show.result(model.similar_all(output, **shared), show_lists.file, as_json=json)
    elif item is not None:
        _show_list(model.similar(item, **shared), k, as_json=json)


def _filters(
    only: list[str] | None, exclude: list[str] | None, where: list[str] | None
) -> dict[str, Any]:
    """Turn the filter options into keyword arguments. Repeated `--where` columns are ORed."""
    values: dict[str, list[str]] = {}
    for condition in where or []:
        column, equals, value = condition.partition("=")
        if not equals:
            raise InputError(
                f"--where takes COLUMN=VALUE, such as category=tea, not {quoted(condition)}."
            )
        values.setdefault(column.strip(), []).append(value.strip())
    return {
        "only": list(map(options.File, only)) if only else None,
        "exclude": list(map(options.File, exclude)) if exclude else None,
        "where": values,
    }


def _show_list(result: Mapping[str, Any], k: int, *, as_json: bool) -> None:
    if len(result["items"]) < k:
        _log.info("Items left to offer: %d.", len(result["items"]))
    show.result(result, show_lists.items, as_json=as_json)
