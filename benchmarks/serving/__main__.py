"""`python -m benchmarks.serving [PATTERN]` prints the rows whose names match, such as `^turn-.*SQLite`."""

import re
import sys

from benchmarks.serving import figures, measuring

for kind, row in measuring.EVERY:
    if re.search("".join(sys.argv[1:]), name := f"{row.name}-{kind}"):
        print(f"{name:44}", figures.line(measuring.measure(kind, row)), flush=True)
measuring.close()
