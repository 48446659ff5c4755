"""Describe a loaded model to a client that builds requests. Nothing here names a user."""

from typing import Any

from recsys.data.catalogue.table import Catalogue
from recsys.data.times import exact_time
from recsys.recommender.catalogue_values import common_values
from recsys.recommender.scorer import Scorer

_USUAL_BARS = ["shown", "disliked"]
_VALUES = 20  # values listed per column


def describe(scorer: Scorer, weights_hash: str | None) -> dict[str, Any]:
    data, named, catalogue = scorer.run.data, scorer.named, scorer.assortment.catalogue
    refused, bar_events = scorer.task.refusals(scorer.timing), data.log_options.get("bar_events")
    takes_at = data.has_times and not refused.at
    end = data.last_time if data.has_times else None
    return {
        "model": scorer.run.settings.name,
        "task": scorer.task.name,
        "items": len(named.items),
        "users": None if named.users is None else len(named.users),
        "actions": list(data.actions),
        "barring_actions": list(_USUAL_BARS if bar_events is None else bar_events),
        "takes": {
            "user": not refused.user,
            "times": data.has_times and not refused.times,
            "at": takes_at,
            "at_alone": takes_at and not refused.at_alone,
            "exclude_seen": not refused.seen_items,
            "where": catalogue is not None,
        },
        "catalogue": None if catalogue is None else _of_catalogue(catalogue),
        "log_end": None if end is None else exact_time(end),
        "weights_hash": weights_hash,
    }


def _of_catalogue(catalogue: Catalogue) -> dict[str, Any]:
    """List the columns that `where` takes, with the commonest values of categories and tags."""
    listed = catalogue.columns.of_kind("category", "tags")
    columns = [
        {
            "name": each.name,
            "kind": each.kind,
            "values": common_values(catalogue, each.name, _VALUES) if each.name in listed else [],
        }
        for each in catalogue.columns.others
        if each.kind != "vector"
    ]
    return {
        "items": len(catalogue),
        "in_stock": int(catalogue.in_stock.sum()),
        "title": catalogue.columns.title,
        "columns": columns,
    }
