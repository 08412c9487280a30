"""What the user should know now, though the work goes on."""

import logging


def notice(text: str) -> None:
    """By default, logging sends it to standard error."""
    logging.getLogger("ddm_engine").warning(text)
