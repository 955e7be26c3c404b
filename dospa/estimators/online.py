"""A run's learner and features, trained and scored on arrays."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from dospa.errors import DospaError
from dospa.estimators.base import Estimator
from dospa.estimators.classifier import Classifier
from dospa.estimators.lengths import LENGTHS, in_running_units, in_units, row_lengths, running_unit
from dospa.estimators.regressor import Regressor
from dospa.features.base import Packer
from dospa.kernels.rows import Rows, aligned_copy
from dospa.kernels.steps import MISTAKE
from dospa.learners import training
from dospa.learners.averaging import continued_state
from dospa.learners.base import Arrays
from dospa.learners.batch import Batch
from dospa.learners.rows import SparsePacker, numbered, with_lengths
from dospa.runs.output.history import MISTAKES
from dospa.runs.output.learner_files import FittedModel


class Online(Estimator):
    """The state is made when training needs it, and the models when scoring needs them."""

    @property
    def n_samples_seen_(self) -> int:
        """How many rows it has trained on, counting every pass."""
        return self._fitted.position

    @property
    def n_mistakes_(self) -> int:
        """The mistakes made in training, summed over the parts."""
        return int(self._fitted.history.counts[-1, :, MISTAKES].sum())

    def _go_on(self, X: Any) -> None:
        if self._state:
            return
        fitted, entry = self._fitted, self._fitted.entry
        if entry.models != entry.trainer.models:
            raise DospaError("a merged model cannot train further here; use start_from in a run")
        reached = fitted.models, fitted.seen, fitted.position
        self._state = continued_state(entry.learner, self._setup, fitted.problem, *reached)

    def _packer(self) -> Packer:
        features = self._fitted.features
        if self._normalize is None:  # `with_lengths` stretches unit rows
            features = features.model_copy(update={"normalize": True})
        return features.packer(self._fitted.info, self._fitted.fitted)

    def _rows(self, X: Any, pack: Packer) -> Rows:
        if sparse.issparse(X) or self._fitted.info.sparsity:
            X = sparse.csr_array(X).astype(np.float32)
            X.sum_duplicates()
            if isinstance(pack, SparsePacker):
                return pack.from_csr(X)
            X.eliminate_zeros()
            X = X if self._fitted.info.sparsity else X.toarray()
        return pack(X, np.arange(X.shape[0]))

    def _make_passes(
        self, X: Any, labels: np.ndarray, orders: Iterable, weights: Any = None
    ) -> None:
        """One pass over the rows in each of the orders."""
        state, problem, learner = self._state, self._problem, self._fitted.entry.learner
        pack, lengths = self._packer(), row_lengths(X) if LENGTHS in state else None
        self._update(arrays={})
        pieces = list(self._pieces(X, problem.steps_per_row))
        for chosen in (order[piece] for order in orders for piece in pieces):
            start, stop = self._fitted.position, self._fitted.position + len(chosen)
            with numbered(chosen):
                rows = self._rows(X[chosen], pack)
            if lengths is not None:
                scaled, state[LENGTHS] = in_running_units(lengths[chosen], state[LENGTHS])
                rows = with_lengths(rows, scaled)
            examples = rows, labels[chosen], np.arange(start, stop), problem, start, stop
            batch = Batch(*examples, weights=None if weights is None else weights[chosen])
            seen = self._fitted.history.seen_labels.copy()
            counts = training.train(learner, self._setup, state, seen, batch)
            self._record(batch.labels, seen, counts[:, MISTAKE])

    def _models(self) -> Arrays:
        check_is_fitted(self)
        fitted = self._fitted
        if not fitted.arrays:
            reached = self._state, fitted.problem, fitted.position
            fitted.arrays.update(fitted.entry.trainer.snapshot(self._setup, *reached))
        return fitted.arrays

    def _without_unit(self, weights: np.ndarray) -> np.ndarray:
        """The weights for rows that are not divided by their median length."""
        if self._normalize is not None:
            return weights
        units = np.full(self._setup.width - 1, running_unit(self._state[LENGTHS]))
        return weights / np.append(units, 1)

    def _part_scores(self, X: Any) -> np.ndarray:
        rows, weights = self._rows(X, self._packer()), self._models()[self._model_name()]
        if self._normalize is None:
            rows = with_lengths(rows, in_units(row_lengths(X), running_unit(self._state[LENGTHS])))
        return self._fitted.entry.learner.score(self._setup, weights, self._problem, rows)

    def _to_file(self) -> FittedModel:
        """A run cannot divide rows by a median length, so the saved weights are divided by it."""
        models = {name: self._without_unit(w).astype(w.dtype) for name, w in self._models().items()}
        entry = self._fitted.entry.model_copy(update={"default_model": self._model_name()})
        state = self._state and entry.learner.export_state(self._setup, self._state)
        return replace(self._fitted, entry=entry, arrays=models, estimator_state=state)

    def _restore(self, state: Arrays) -> None:
        self._setup, entry = self._fitted.setup, self._fitted.entry
        self._state = state and entry.learner.import_state(self._setup, state)
        if state:
            entry = entry.model_copy(update={"models": entry.trainer.models})
            self._update(entry=entry, arrays={})


@dataclass(eq=False, repr=False)
class _OfRun(Online):
    """It predicts exactly as the run did."""

    model: str

    def _model_name(self) -> str:
        return self.model

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> NoReturn:
        raise DospaError("a run's model is already fitted; train it further with partial_fit")

    def _learn(self, X: Any, labels: np.ndarray, weights: Any, is_fit: bool) -> None:
        if weights is not None and not self._fitted.entry.learner.takes_weights:
            raise DospaError(f"the model of {self._fitted.name} takes no sample_weight")
        # Its features or its learner may fail midway, so it trains on a copy.
        self._state = {key: aligned_copy(array) for key, array in self._state.items()}
        self._make_passes(X, labels, [np.arange(len(labels))], weights)


class RunClassifier(_OfRun, Classifier):
    """A classifier of a run, behind the run's own features."""


class RunRegressor(_OfRun, Regressor):
    """A regressor of a run, behind the run's own features."""
