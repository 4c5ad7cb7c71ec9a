"""Odd graphs make both engines warn, about routes to unknown nodes for one."""

import logging
import warnings


def silence_engines() -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
