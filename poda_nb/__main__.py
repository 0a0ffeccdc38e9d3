"""`python -m poda_nb`, the form that torchrun needs."""

from poda_nb.cli import main

if __name__ == "__main__":
    main()
