"""An invariant, and the mutant that shows that it can fail."""

from rollcheck.extend import Compare, Json, invariant, mutant, observations
from rollcheck.impl.session import Session


@invariant("items-name-a-thread", on=observations.LogGrew, needs="rollout")
def items_name_a_thread(seen: observations.LogGrew) -> Compare:
    """Every completed item says which thread it belongs to."""
    events = [record.payload for _, record in seen.lines if record.kind == "item_completed"]
    if not events:
        return None
    return [], [event["item"]["type"] for event in events if not event.get("thread_id")]


@mutant("thread-id-forgotten", breaks="items-name-a-thread")
class ThreadIdForgotten(Session):
    """Item events carry an empty thread id."""

    def complete(self, item: Json) -> None:
        event = {"thread_id": "", "turn_id": self.turn_id, "item": item}
        self.writer.enqueue("item_completed", event)
