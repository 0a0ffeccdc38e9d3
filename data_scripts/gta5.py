"""Unpack the archives of GTA5 into PODA_NB_DATA, fetch PØDA's splits, and count its frames."""

from poda_nb.data.published.unpack import prepare

if __name__ == "__main__":
    prepare("gta5")
