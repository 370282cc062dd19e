"""Hand a message to Apprise, and keep what it says about the URL to ourselves."""

import logging
import re
from collections.abc import Callable

from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.config.notify import Receiver
from furnacewatch.daemon.live.notify.wording import Notification

SEND_SECONDS = 30
_TYPES = {"low": "info", "medium": "warning", "high": "failure"}  # services colour by these


class SendError(Exception):
    """Its words are our own, so it can be logged."""


def connect(receiver: Receiver) -> Callable[[Notification], None]:
    import apprise  # it is slow to load, and a daemon without receivers does not need it

    for library in ("apprise", "urllib3"):  # both log URLs, and so tokens and passwords
        logger = logging.getLogger(library)
        logger.propagate = False
        logger.addHandler(logging.NullHandler())
    name = "furnacewatch"
    asset = apprise.AppriseAsset(app_id=name, app_desc=name, image_url_mask="", image_url_logo="")
    service = apprise.Apprise(asset=asset)
    if not service.add(receiver.url.get_secret_value()) or len(service) != 1:
        raise InputError(f"notify: the url of {receiver.name} is not one URL that Apprise can use")

    def send(message: Notification) -> None:
        # Told that the body is plain text, Apprise escapes it for services that take markup.
        with service.notify(
            message.body,
            message.title,
            _TYPES[message.severity],
            apprise.NotifyFormat.TEXT,
            timeout=SEND_SECONDS,
        ) as result:
            if not result:
                raise SendError(_cause(" ".join(entry.message for entry in result.logs())))

    return send


def _cause(said: str) -> str:
    if status := re.search(r"error=(\d{3})\b", said):
        return f"it answered with HTTP status {status[1]}"
    if "onnection error" in said.lower():
        return "it cannot be reached, or it refused the login or the message"
    return "it did not take the message"
