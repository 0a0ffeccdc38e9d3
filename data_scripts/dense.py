"""Unpack the archives of DENSE into PODA_NB_DATA, fetch its split lists, and count its frames."""

from poda_nb.data.published.unpack import prepare

if __name__ == "__main__":
    prepare("dense")
