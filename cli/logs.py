"""How long-running commands log."""

import json
import logging
from datetime import UTC, datetime

import click

from .arguments import setting

log_format_option = setting(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    expose_value=False,
    is_eager=True,
    callback=lambda _context, _option, chosen: _configure(chosen),
    help="json writes one object a line.",
)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = super().format(record)
        return json.dumps(
            {"time": time, "level": record.levelname, "logger": record.name, "message": message}
        )


def _configure(log_format: str) -> None:
    text = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    for handler in logging.getLogger().handlers:
        handler.setFormatter(_Json() if log_format == "json" else text)
    logging.captureWarnings(True)
    for library in ("faust", "mode"):
        logging.getLogger(library).setLevel(logging.ERROR)
    # A stranger's malformed request is answered with a 400, and needs no traceback.
    logging.getLogger("aiohttp.server").addFilter(
        lambda record: not (record.exc_info and "http_exceptions" in str(record.exc_info[0]))
    )
