"""The adapter protocol for a store written in Python: subclass `Adapter`, typed by `messages`."""

from rollcheck.stateful_tests.targets.protocol import messages
from rollcheck.stateful_tests.targets.protocol.adapter import Adapter, Refused, serve

__all__ = ["Adapter", "Refused", "messages", "serve"]
