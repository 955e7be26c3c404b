"""Which columns of a table matter to a model: their permutation importance (Breiman, 2001)."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from dospa.data.matrices import csr
from dospa.data.schema.columns import Schema
from dospa.runs.output.learner_files import FittedModel
from dospa.runs.output.results import text
from dospa.runs.scoring import EvaluationSet
from dospa.runs.session import TrainedRun

_MOST_COLUMNS = 500
# The sample of rows is sized so that rows × columns × parts stays near `_MOST_SCORES`.
_LEAST_ROWS, _MOST_ROWS, _MOST_SCORES = 200, 5000, 10**7


def _columns_of_features(schema: Schema) -> np.ndarray:
    place = {column.name: k for k, column in enumerate(schema.used)}
    hashed = np.repeat(list(place.values()), [column.hashed for column in schema.used])
    return np.append([place[column.name] for column, _ in schema.features()], hashed)


def _rises(fitted: FittedModel, data: EvaluationSet) -> np.ndarray:
    """How much the error rises when each column is shuffled."""
    schema, random = fitted.info.input_schema, np.random.RandomState(0)
    examples = data.read(data.blocks[0])
    assert schema
    count = _MOST_SCORES // (fitted.problem.n_scores * len(schema.used))
    # The rows of a small set are repeated, and each repeat is shuffled differently.
    chosen = np.resize(random.permutation(len(examples)), np.clip(count, _LEAST_ROWS, _MOST_ROWS))
    sample, score = examples[chosen], fitted.scorer()
    x = csr(sample.in_order(), dtype=np.float32)
    examples = replace(sample, row=np.arange(len(chosen)))
    others = x[random.permutation(len(chosen))]
    columns = _columns_of_features(schema)

    def only(rows: Any, is_kept: np.ndarray) -> Any:
        return csr((rows.data * is_kept[rows.indices], rows.indices, rows.indptr), shape=x.shape)

    mixed = (only(x, columns != k) + only(others, columns == k) for k in range(len(schema.used)))
    losses = [score(replace(examples, x=rows)).errors[0] for rows in chain([x], mixed)]
    errors = fitted.problem.error(np.array(losses), len(chosen))
    return errors[1:] - errors[0]


def column_importance(run: TrainedRun) -> dict[str, Any]:
    """Result variables for the best model, on the examples that the run is scored on."""
    schema = run.plan.info.input_schema
    if not (schema and schema.is_table and 1 < len(schema.used) <= _MOST_COLUMNS):
        return {}
    if (
        not (run.plan.problem.can_predict and run.evaluation_set.blocks)
        or schema.n_features != run.plan.info.n_features
    ):
        return {}
    fitted, model = run.best
    rises = run.pool.call("shuffling columns", _rises, fitted.only(model), run.evaluation_set)
    return {
        "column": text(column.name for column in schema.used),
        "column_importance": ("column", rises, {"learner": fitted.name, "model": model}),
    }
