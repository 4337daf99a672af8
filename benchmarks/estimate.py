"""Are the estimates unbiased? Run as `python -m benchmarks.estimate`.

For each model, the statistics and the prediction, exactly and as estimated, over independent seeds.
The dynamics are computed alike either way.
"""

import argparse
import asyncio
import math
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

from sciproctor.graders.base import GradeOptions
from sciproctor.graders.enso import WEIGHTS
from sciproctor.graders.enso.free_run import ensemble_run, long_run
from sciproctor.graders.enso.prediction import forecast, score_prediction
from sciproctor.graders.enso.statistics import MARGIN, score_statistics
from sciproctor.graders.enso.submission import Submission
from sciproctor.graders.submissions import private_copy
from sciproctor.graders.workers import in_order
from sciproctor.tasks.base import load_task

STORED_RUN = Path(__file__).parents[1] / "tests/record/stored/format_1_enso.tar.xz"


async def compare(name, folder, references, given):
    async def statistics(free_run, seed):
        run = await free_run(model, seed)
        return score_statistics(run.te, run.tc, model.offset, references).score if run else math.nan

    async def prediction(estimated, seed):
        test = partial(
            forecast, indices=references.indices, replicate=seed, offset=model.offset, estimated=estimated
        )
        return score_prediction((await model.run("the forecasts", test))[0], references.indices).score

    async with private_copy(folder, GradeOptions(jobs=given.jobs), trusted=True) as (copy, options):
        model, errors = Submission.read(copy, options), []
        for score, ways in ((statistics, (long_run, ensemble_run)), (prediction, (False, True))):
            exact, estimated = [
                np.array(await in_order(partial(score, way, seed) for seed in range(seeds)))
                for way, seeds in zip(ways, (given.seeds, given.estimates), strict=True)
            ]
            errors.append(WEIGHTS[score.__name__] * error_sd(f"{name}, {score.__name__}", exact, estimated))
    least = WEIGHTS["statistics"] * MARGIN
    print(
        f"{name}: the least margin is {least / math.hypot(*errors):.1f} sd of the composite's error",
        flush=True,
    )


def error_sd(name, exact, estimated):
    if refused := np.isnan(estimated).sum():
        print(f"{name}: {refused} ensembles were found to be no guide")
    estimated = estimated[~np.isnan(estimated)]
    test = stats.ttest_ind(estimated, exact, equal_var=False)
    low, high = test.confidence_interval()
    print(
        f"{name}: exact {exact.mean():.4f} sd {exact.std(ddof=1):.4f}, "
        f"estimate {estimated.mean():.4f} sd {estimated.std(ddof=1):.4f}, "
        f"bias {estimated.mean() - exact.mean():+.4f} (95%: {low:+.4f} to {high:+.4f})"
    )
    return math.hypot(exact.std(ddof=1), estimated.std(ddof=1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folders", nargs="*", type=Path, help="submissions, in place of the task's and the baseline's"
    )
    parser.add_argument("--data", default="twin")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--estimates", type=int, default=16)
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    task = load_task("enso", given.data)
    references = task.grader().references
    with tempfile.TemporaryDirectory() as scratch:
        shutil.unpack_archive(STORED_RUN, scratch)
        usual = {**task.yardsticks(), "baseline": Path(scratch, "format_1_enso/checkpoints/001")}
        folders = {str(folder): folder for folder in given.folders} or usual
        for name, folder in folders.items():
            asyncio.run(compare(name, folder, references, given))
