"""Run the benchmarks, and write each table into the page of the manual that shows it."""

import argparse
import re
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import boosting, defaults, group_paths, interfaces, large, prediction, sorted_paths

PAGES = [Path(__file__).parents[1] / "docs" / name for name in ("benchmarks.md", "choosing.md")]
TABLES = {
    table.__name__: table
    for table in (
        *(prediction.real, prediction.choices, prediction.smooth, prediction.smooth_time),
        *(boosting.boosting, boosting.boosting_time, boosting.false_pairs, boosting.many_pairs),
        *(defaults.glmnet, group_paths.gmc, group_paths.lasso, group_paths.cv),
        *(group_paths.concave, group_paths.binomial, group_paths.poisson, group_paths.cox),
        *(sorted_paths.oscar, sorted_paths.lme, interfaces.start_up),
        *(defaults.growth, defaults.sizes, defaults.testing),
        *(large.scaling, large.memory, large.out_of_core, interfaces.fits, interfaces.methods),
    )
}

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; all by default")
arguments = parser.parse_args()
for name in arguments.tables:
    if name not in TABLES:
        parser.error(f"there is no table {name!r}")
for name in arguments.tables or TABLES:
    print(f"\n{name}", flush=True)
    with threadpool_limits(1):
        table = f"<!-- {name} -->\n{TABLES[name]()}\n<!-- end -->"
    for page in PAGES:
        text = re.sub(f"<!-- {name} -->.*?<!-- end -->", table, page.read_text("utf-8"), flags=re.S)
        page.write_text(text, "utf-8")
