"""Settings for a process that does nothing but fuzz."""

import gc
import logging
import warnings


def prepare() -> None:
    # Odd graphs make both engines warn, about routes to unknown nodes for one.
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    # Compiled graphs are cyclic garbage. Collecting it should not scan the imported libraries each time.
    gc.freeze()
    gc.set_threshold(50_000)
