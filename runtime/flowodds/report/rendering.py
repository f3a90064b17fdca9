"""Fill a template. Every value is escaped there, so no other module writes markup."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import jinja2

from flowodds.escaping import counted, terminal_text


def render(template: str, **values: Any) -> str:
    """Raises LookupError if a value lacks a field that the template needs."""
    try:
        return _environment().get_template(template).render(values)
    except jinja2.UndefinedError as error:
        raise LookupError(error.message) from error


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("flowodds.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=counted, percent=percent, points=points, amount=amount, clip=clip)
    return environment


def _visible(value: Any) -> Any:
    """Control characters and direction overrides are spelled out. Line breaks and tabs stay."""
    if type(value) is not str:
        return value
    return "\n".join(map(terminal_text, value.replace("\r\n", "\n").expandtabs(4).split("\n")))


def clip(text: object, limit: int) -> str:
    whole = str(text)
    return whole if len(whole) <= limit else whole[: limit - 1] + "…"


def percent(share: float | None, decimals: int = 1) -> str:
    return "\N{EN DASH}" if share is None else f"{share:.{decimals}%}"


def points(difference: float, decimals: int = 1) -> str:
    """A difference in score, in percentage points and with its sign."""
    rounded = round(100 * difference, decimals)
    return f"{rounded:+.{decimals}f}".replace("-", "\N{MINUS SIGN}") if rounded else "0"


def amount(value: float | None, unit: str | None = None) -> str:
    """About three digits and no exponent, since a task may cost a millionth of a dollar."""
    if value is None:
        return "\N{EN DASH}"
    if unit == "s" and value < 1:
        return f"{1000 * value:.0f} ms" if value >= 0.001 else "< 1 ms"
    decimals = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    whole, _, fraction = f"{value:,.{decimals}f}".partition(".")
    fraction = fraction.rstrip("0")
    fraction = fraction.ljust(2, "0") if fraction and unit == "dollars" else fraction
    number = f"{whole}.{fraction}" if fraction else whole
    if unit == "dollars":
        return f"${number}"
    return f"{number} {unit.removesuffix('s') if value == 1 and unit != 's' else unit}" if unit else number
