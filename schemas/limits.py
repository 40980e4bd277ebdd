"""The largest input that is read. Each limit is far above real use, and is checked before the work it guards."""

MAX_FILE_BYTES = 500 * 10**6
MAX_UNPACKED_BYTES = 1_000 * 10**6
MAX_ROWS = 10_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 100_000_000
MAX_COUNT = 10_000
MAX_MINUTE = 100_000
MAX_MEASUREMENT = 1e15
MAX_ID_LENGTH = 200
