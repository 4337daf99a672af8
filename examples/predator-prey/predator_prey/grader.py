"""The scores. The submission runs in a sandbox and is sent starting states only; the truth stays here."""

from functools import partial
from pathlib import Path

import numpy as np

from predator_prey.pond import LEAD_DAYS, Pond
from sciproctor import Dataset, GradeOptions, Grader, InvalidSubmission, Result, Worker, run_test

WEIGHTS = {"forecast": 0.5, "disturbance": 0.5}
SMALLEST_DENSITY = 1e-9
_SCRIPT = Path(__file__).with_name("inside.py")


class PondGrader(Grader):
    task = "predator-prey"
    version = "1"

    def __init__(self, pond: Pond, dataset: Dataset) -> None:
        self._pond = pond
        self.dataset = dataset

    async def grade(self, submission: Path, options: GradeOptions) -> Result:
        if not (submission / "model.py").is_file():
            raise InvalidSubmission("model.py is missing")
        scores = {
            name: await run_test(f"the {name} test", [_SCRIPT], submission, options, partial(_skill, truth))
            for name, truth in self._pond.trials.items()
        }
        composite = sum(WEIGHTS[name] * score for name, score in scores.items())
        return Result(status="scored", composite=composite, task=self.task, dataset=self.dataset, **scores)


async def _skill(truth: np.ndarray, worker: Worker) -> float:
    # One state at a time: a later one would give away the future of those before it.
    answers = [await worker.call("simulate", start=trial[0], days=LEAD_DAYS) for trial in truth]
    densities = np.array([answer.array("densities", truth.shape[1:]) for answer in answers])
    if not np.isfinite(densities).all():
        raise InvalidSubmission("simulate returned a density that is not a finite number")
    error = np.log(np.maximum(densities, SMALLEST_DENSITY)) - np.log(truth)
    error_of_no_change = np.log(truth[:, :1] / truth)
    return max(0.0, 1 - float(np.linalg.norm(error) / np.linalg.norm(error_of_no_change)))
