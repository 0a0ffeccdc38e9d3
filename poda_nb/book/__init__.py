"""Executing chapters and building the site. Chapters import `parameters` from here."""

from poda_nb.book.kernel import parameters

__all__ = ["parameters"]
