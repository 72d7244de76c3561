"""`python -m snakemake`, less the second that it waits for its own timer before it exits."""

from chainsweep.hurry import hurried

if __name__ == "__main__":
    with hurried():
        from snakemake.cli import main

        main()
