"""Filling numbers into Markdown. It is apart from `report`, which imports PyTorch."""

import re
from collections.abc import Mapping

# A place for a number, outside the site. One that is published stands between stars.
QUOTED = re.compile(r"(\*?)«(\w+)»\1")


def with_numbers(markdown: str, numbers: Mapping[str, str]) -> str:
    """With each «NAME» filled in: a measured number in bold, and a published one in italics."""

    def filled(place: re.Match[str]) -> str:
        # A value may be a user's text, which must not be read as Markdown, HTML or maths.
        value = numbers.get(place[2], "not run")
        text = re.sub(r"[!-/:-@[-`{-~]", lambda sign: f"&#{ord(sign[0])};", value)
        tag = "i" if place[1] else "b"
        return f'<{tag} class="tex2jax_ignore mathjax_ignore">{text}</{tag}>'

    return QUOTED.sub(filled, markdown)
