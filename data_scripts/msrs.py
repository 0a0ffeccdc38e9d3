"""Download MSRS into PODA_NB_DATA, or copy it from archives or folders, and verify it."""

from poda_nb.data.published.obtain import obtain

if __name__ == "__main__":
    obtain("msrs")
