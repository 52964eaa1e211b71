"""The reference store. It awaits only the ports that it is given, and has no test hooks."""
