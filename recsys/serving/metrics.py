"""The server's Prometheus metrics. No label takes its value from a request's content."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

REQUESTS = Counter(
    "recsys_serve_requests", "Requests that were answered.", ["route", "status"], registry=REGISTRY
)
REQUEST_SECONDS = Histogram(
    "recsys_serve_request_seconds",
    "The time from a request's headers to its answer.",
    ["route"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10),
    registry=REGISTRY,
)
LISTS = Counter(
    "recsys_serve_lists", "Recommended lists, by their source.", ["source"], registry=REGISTRY
)
QUEUE_LENGTH = Gauge(
    "recsys_serve_queue_length", "Requests that wait or are being scored.", registry=REGISTRY
)
BATCH_SIZE = Histogram(
    "recsys_serve_batch_size",
    "How many requests were scored together.",
    buckets=(1, 2, 4, 8, 16, 32, 64),
    registry=REGISTRY,
)
RELOADS = Counter(
    "recsys_serve_reloads",
    "New models and catalogues that were taken or refused, and failed checks for them.",
    ["kind", "result"],
    registry=REGISTRY,
)
PUBLISHED = Gauge(
    "recsys_serve_model_published_timestamp_seconds",
    "When the live model was exported, or its run finished. It is 0 without a model.",
    registry=REGISTRY,
)

# A series must start at 0, or `increase` misses its first event.
for _source in ("model", "trending"):
    LISTS.labels(_source)
for _kind in ("model", "catalogue"):
    for _result in ("ok", "refused", "failed"):
        RELOADS.labels(_kind, _result)
