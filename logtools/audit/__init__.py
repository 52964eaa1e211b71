"""Reading the logs and databases that people really have, without changing them."""
