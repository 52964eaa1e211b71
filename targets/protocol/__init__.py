"""The harness's side of the adapter protocol. The lines themselves are in `targets.messages`."""
