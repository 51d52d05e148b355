"""These are the limits on a file's size. Each is for the whole file, over all of its sheets."""

MAX_BYTES = 256 << 20
"""On disk, unpacked, and as the text of the cells."""
MAX_LINES = 5_000_000
MAX_LINE_CHARACTERS = 1_000_000
MAX_SHEETS = 200
MAX_COLUMNS = 1_000
MAX_CELLS = 30_000_000
"""Rows times columns, so blank cells count."""
MAX_WORKBOOK_CELLS = 10_000_000
MAX_WORKBOOK_MEMORY = 1 << 30
