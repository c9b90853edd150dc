"""Run the benchmarks, and write each table into docs/benchmarks.md."""

import argparse
import re
from pathlib import Path

from benchmarks import group_paths, interfaces, large, sorted_paths

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
TABLES = {
    table.__name__: table
    for table in (
        *(group_paths.gmc, group_paths.lasso, group_paths.cv, group_paths.concave),
        *(group_paths.binomial, group_paths.poisson, sorted_paths.oscar, sorted_paths.lme),
        *(
            interfaces.start_up,
            large.scaling,
            large.out_of_core,
            interfaces.fits,
            interfaces.methods,
        ),
    )
}

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; all by default")
for name in parser.parse_args().tables or TABLES:
    if name not in TABLES:
        parser.error(f"there is no table {name!r}")
    print(f"\n{name}", flush=True)
    table = f"<!-- {name} -->\n{TABLES[name]()}\n<!-- end -->"
    page = re.sub(
        f"<!-- {name} -->.*?<!-- end -->", table, PAGE.read_text("utf-8"), count=1, flags=re.S
    )
    PAGE.write_text(page, "utf-8")
