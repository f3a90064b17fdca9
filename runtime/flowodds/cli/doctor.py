"""flowodds doctor"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import click

from flowodds.escaping import terminal_text


@click.command(short_help="Check the install, the devices and the sandbox.")
@click.option("--format", "format_", type=click.Choice(["table", "json"]), default="table", show_default=True)
def doctor(format_: str) -> None:
    """Show versions, and score a stored batch on every device, to compare results and speed with the CPU's.

    The exit status is 1 if a device gives wrong odds or fails while scoring, or if two installs overwrite
    each other. A GPU or a sandbox that is merely absent is reported with its remedy, and is no failure.
    """
    from flowodds.batch.diagnosis import diagnose

    found = diagnose()
    click.echo(
        json.dumps(found, indent=2) if format_ == "json" else "\n".join(map(terminal_text, _lines(found)))
    )
    if not found["ok"]:
        raise SystemExit(1)


def _lines(found: dict[str, Any]) -> Iterator[str]:
    yield ", ".join(f"{name} {version}" for name, version in found["versions"].items())
    yield found["platform"]
    yield ""
    for name, part in (found["devices"] | found["checks"]).items():
        said = [part["detail"], part.get("remedy")] if "detail" in part else _figures(name, part, found)
        for at, line in enumerate(filter(None, said)):
            yield f"{name:8} {part['status']:14} {line}" if at == 0 else f"{'':23} {line}"
    yield from (f"Problem: {problem}" for problem in found["problems"])


def _figures(name: str, device: dict[str, Any], found: dict[str, Any]) -> list[str | None]:
    error = "are not numbers" if device["error"] is None else f"differ by {device['error']:.0e}"
    speed = f"network: {device['rate']:,.0f} workflows a second"
    if name == "cpu":
        speed += f"; tracing and features: {device['preparing_rate']:,.0f} (one core each)"
        remedy = "install flowodds and onnxruntime again"
    else:
        speed += f", {device['speed_up']:.2g} times one CPU core"
        remedy = "use --device cpu, and update the driver"
    return [
        f"{device['provider']}; odds {error} (at most {found['tolerance']:.0e} allowed)",
        speed,
        remedy if device["status"] == "mismatch" else None,
    ]
