"""This checkout beside another commit and beside the plain Hypothesis loop. Every run starts with an empty corpus."""

import argparse

import interfaces
import searches
from checkouts import ours_and

PARTS = {
    "loop": searches.against_the_loop,
    "default": searches.default_run,
    "planted": searches.first_detection,
    "interfaces": interfaces.time_all,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--seconds", type=float, default=60, help="for each run")
    parser.add_argument("--backends", help="of the default run, such as numpy,torch")
    parser.add_argument("--interface", default="", metavar="TEXT", help="time only those with this in their titles")
    parser.add_argument("--repeat", type=int, default=1, help="time each interface so often, and take the quickest")
    parser.add_argument("--whole-list", action="store_true", help="replay all shipped entries, which takes minutes")
    options = parser.parse_args()
    with ours_and(options.commit) as (ours, theirs):
        for part, measure in PARTS.items():
            if part in (options.only or PARTS):
                measure(ours, theirs, options)


if __name__ == "__main__":
    main()
