"""The adapter protocol for a store written in Python: subclass `Adapter`, typed by `messages`."""

from rollcheck.targets import messages
from rollcheck.targets.serving import Adapter, Refused, serve

__all__ = ["Adapter", "Refused", "messages", "serve"]
