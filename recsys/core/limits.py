"""The largest inputs that recsys takes. `docs/limits.md` states them for users."""

SESSION_CLICKS = 3_000
"""A session with more clicks is a bot's."""
USER_ITEMS = 5_000
"""In a collaborative log, a user with more distinct items is a bot."""
USER_CLICKS = 10_000
"""In a log that is cut into sessions, a user with more clicks is a bot, unless that is usual."""
TIMES_THE_MEDIAN = 20
"""A user's clicks are usual up to this many times those of the log's median user."""

CATALOGUE_ROWS = 10_000_000
CATALOGUE_COLUMNS = 5_000
CATALOGUE_VALUES = 1_000_000_000
"""The cells of a catalogue. Each tag, and each number of a vector, counts as one."""
VECTOR_WIDTH = 4_096
TEXT_CHARACTERS = 4_000
"""A longer value in a catalogue is cut to this length."""
SIMILAR_FILE_ITEMS = 200_000
"""The most items for a file of similar items, which scores every pair."""

NESTING = 16
"""The levels of lists and mappings in settings, and in a folder's JSON files."""
SETTINGS_BYTES = 2**20
SETTINGS_VALUES = 20_000
"""The keys, values, lists and mappings of settings, with each alias written out."""
SETTING_CHARACTERS = 1_000
EXPERIMENT_VARIANTS = 1_000
EXPERIMENT_RUNS = 10_000
DOCUMENT_BYTES = 32 * 2**20
"""The size of one JSON file of a run, an export, a dataset or a search."""

REQUEST_ITEMS = 100_000
ID_CHARACTERS = 2_048
LISTED_UNKNOWN_ITEMS = 100
MESSAGE_CHARACTERS = 4_000

HTTP_BODY_BYTES = 2 * 2**20
HTTP_HEADER_BYTES = 2**16
HTTP_K = 1_000
HTTP_EXPLAINED_K = 100
HTTP_ITEMS = 3_000
"""The items of one request to the server."""
HTTP_FILTER_IDS = 100_000
HTTP_WHERE_COLUMNS = 20
HTTP_WHERE_VALUES = 1_000
HTTP_SEARCH_CHARACTERS = 200
HTTP_QUEUE = 256
"""The most requests in flight: waiting or being scored."""
HTTP_BYTES_IN_HAND = 64 * 2**20
"""The total size of the bodies that the server is reading, or has yet to answer."""
HTTP_WAIT_SECONDS = 5
"""A request that has waited for longer is refused, since its client has probably given up."""
