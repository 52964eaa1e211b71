"""The command for authors of adapters."""

import typer

app = typer.Typer()


@app.command()
def schema() -> None:
    """Print the JSON Schema of the adapter protocol."""
    import json

    from rollcheck.targets.protocol.schema import document

    print(json.dumps(document(), indent=2))
