"""Compute a catalogue's features and its alike items once for all workers and trials."""

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from recsys.data.catalogue.alike import Alike, AlikeSearch
from recsys.data.catalogue.features import Features, FeatureSpace
from recsys.data.catalogue.table import Catalogue
from recsys.data.counting.sharing import Count, Sharing
from recsys.data.counting.stored_counts import Arrays, fingerprint

_STORED_FROM = 5_000  # Cache the results from this many items on. Fewer are quick to compute.
_PRODUCTS_IN_A_PAIR = 32  # the work of a candidate's exact cosine
_PRODUCTS = 2**25  # that a worker takes at a time


def shared_features(catalogue: Catalogue, sharing: Sharing) -> tuple[FeatureSpace, Features]:
    def compute() -> Arrays:
        space, features = FeatureSpace.fit(catalogue)
        return *space, *_arrays(features)

    is_stored = len(catalogue) >= _STORED_FROM and sharing.folder and sharing.workers.rank == 0
    key = _fingerprint_of(catalogue) if is_stored else None
    *space, weights, tokens, offsets, given = sharing.compute_once(compute, key)
    words = sp.csr_array((weights, tokens, offsets), (len(given), len(space[0])))
    return FeatureSpace(*space), Features(words, given)


def shared_alike(features: Features, k: int, sharing: Sharing) -> Alike:
    """Compute `most_alike`, divided among the workers and cached."""
    search = AlikeSearch(features, k)
    key = fingerprint("alike", k, *_arrays(features)) if len(features) >= _STORED_FROM else None
    work = np.diff(search.products) + _PRODUCTS_IN_A_PAIR * k
    return Alike(*sharing.all_edges(Count(search.pairs, work, _PRODUCTS, key)))


def _arrays(features: Features) -> Arrays:
    return features.words.data, features.words.indices, features.words.indptr, features.given


def _fingerprint_of(catalogue: Catalogue) -> str:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, catalogue.values.schema) as writer:
        writer.write_table(catalogue.values)
    values = np.frombuffer(sink.getvalue(), np.uint8)
    return fingerprint("features", len(catalogue), catalogue.columns.model_dump_json(), values)
