"""Run the benchmarks one after another, each in its own process: all, or those that are named."""

import subprocess
import sys

PARTS = (
    "permutation",
    "reading",
    "designs",
    "sizes",
    "commands",
    "biobank",
    "elementwise",
    "randomise",
    "surfaces",
    "graphs",
    "classical",
    "bayes",
    "results",
    "parsimony",
    "likelihood",
)

failed = []
for part in sys.argv[1:] or PARTS:
    print(f"## {part}\n", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{part}"], check=False).returncode:
        failed.append(part)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
