"""Executing chapters and building the site. Chapters import `parameters` from here."""

from poda_nb.tools.book.kernel import is_live, parameters

__all__ = ["is_live", "parameters"]
