"""The order in which people expect names."""

import re


def natural_key(name: str) -> tuple[list[str | int], str]:
    """A key that sorts numbers by their value, and letters whatever their case.

    Examples
    --------
    >>> sorted(["z15", "Z4", "z3", "z03", "a"], key=natural_key)
    ['a', 'z03', 'z3', 'Z4', 'z15']
    """
    parts = re.split(r"(\d{1,100})", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name
