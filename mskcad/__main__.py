"""`python -m mskcad`."""

from mskcad.cli.main import main

if __name__ == "__main__":
    main()
