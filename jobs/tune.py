"""Search for a model's settings on the Ray cluster. Takes the arguments of `recsys tune`."""

import sys

from recsys.cli import main

if __name__ == "__main__":
    main(["tune", *sys.argv[1:]])
