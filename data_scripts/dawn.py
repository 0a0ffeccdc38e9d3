"""Unpack the archives of DAWN into PODA_NB_DATA, and count its frames."""

from poda_nb.data.published.unpack import prepare

if __name__ == "__main__":
    prepare("dawn")
