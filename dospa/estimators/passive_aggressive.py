"""Linear and difference-of-squares PA behind scikit-learn's parameters, for classes and numbers."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from dospa.data.source import Sparsity
from dospa.data.store.shards import crc
from dospa.errors import DospaError
from dospa.estimators.lengths import LENGTHS
from dospa.estimators.online import Online
from dospa.features.base import USED
from dospa.features.raw import Raw
from dospa.kernels.rows import aligned_copy
from dospa.learners.compiled import LARGEST_WEIGHT
from dospa.learners.pa.base import SOFT_MARGINS
from dospa.learners.pa.dos import WITH_RATE
from dospa.learners.pa.dos_model import DoSModel
from dospa.learners.registry import join_name, make_entry
from dospa.progress import warn
from dospa.settings import suggest

_DEFAULT_SCALE = 0.3  # chosen on validation
_REQUIRED = ("rank", "variant")  # None stands for a default in the other options


def _seed_of(random_state: Any) -> int:
    """A whole number stays as it is, so that it means what a run's `seed` does."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def _used_columns(X: Any) -> np.ndarray:
    X = sparse.csr_array(X)
    return np.unique(X.indices[X.data != 0])


def _spread(weights: np.ndarray, places: np.ndarray, n_features: int) -> np.ndarray:
    """Weights for more features, where the others' are zero. The bias stays last."""
    spread = np.zeros((*weights.shape[:-1], n_features + 1), weights.dtype)
    spread[..., np.append(places, n_features)] = weights
    return spread


@dataclass(eq=False, repr=False, kw_only=True)
class PAEstimator(Online):
    """Turns its parameters into a run's learner and features."""

    _kind: ClassVar[str] = "linear"
    variant: str = "pa"
    c: float | None = None
    normalize: bool | None = None
    bias: float | None = None
    average: bool | str = True
    passes: int | None = None
    shuffle: bool = True
    random_state: Any = 0

    def _rule(self) -> dict[str, Any]:
        """The learner's options that may change as it trains."""
        if self.c is not None and self.variant not in SOFT_MARGINS:
            warn(f"c has no effect on variant {self.variant!r}; choose 'pa1' or 'pa2'")
        rule = {"variant": self.variant, "c": self.c if self.variant in SOFT_MARGINS else None}
        return rule | {"epsilon": getattr(self, "epsilon", None)}

    def _start(self) -> dict[str, Any]:
        """The learner's options that are fixed when training starts."""
        return {}

    def _set_learner(self, options: dict[str, Any]) -> None:
        """The learner's name spells out every option, so it changes only if they do."""
        given = (options | self._rule()).items()
        name = join_name(self._kind, {k: v for k, v in given if v is not None or k in _REQUIRED})
        self._setup = self._fitted.setup
        if name != self._fitted.name:
            self._update(entry=make_entry(name, options.get("seed", 0), self._setup, self._problem))
        self._model_name()

    def _set_used(self, used: np.ndarray) -> None:
        """Only these columns have weights, as on a sparse store."""
        checksum = crc(used.astype("<i4").tobytes())
        sparsity = Sparsity(used_features=len(used), used_crc32c=checksum, block_entries=0)
        info = self._fitted.info.model_copy(update={"sparsity": sparsity})
        self._update(info=info, fitted={USED: used})

    def _model_name(self) -> str:
        names = {True: "average", False: "last"} | {m: m for m in self._fitted.entry.models}
        if self.average not in names:
            known = [str(name) for name in names]
            raise DospaError(f"unknown average {self.average!r}{suggest(str(self.average), known)}")
        return names[self.average]

    def _begin(self, X: Any) -> None:
        self._update(features=Raw.load(normalize=self.normalize or False, bias=self.bias))
        if (options := self._start()).get("init") == "sparse":
            self._set_used(_used_columns(X))
        self._set_learner(options)
        self._state = self._fitted.entry.trainer.start(self._setup, self._problem)
        self._state[LARGEST_WEIGHT] = self._problem.largest_weights(self._class_weights)
        if self.normalize is None:
            self._state[LENGTHS] = np.empty(0)

    def _go_on(self, X: Any) -> None:
        super()._go_on(X)
        learner, known = self._fitted.entry.learner, self._fitted.fitted.get(USED)
        fixed = learner.model_dump(include={"rank", "init"})
        self._warn_of_changes(fixed | {"bias": self._setup.bias})
        if known is not None and not np.isin(new := _used_columns(X), known).all():
            self._set_used(used := np.union1d(known, new))
            state = learner.export_state(self._setup, self._state)
            for key, array in state.items():
                if array.dtype == np.float32:  # the rest are counts and totals
                    state[key] = _spread(array, used.searchsorted(known), len(used))
            self._state = learner.import_state(self._fitted.setup, state)
            self._update(arrays={})  # those models have the old width
        self._set_learner(self._fitted.entry.options)

    def _orders(self, n_rows: int) -> Iterator[np.ndarray]:
        passes = self.passes
        if passes is None:  # chosen on validation
            passes = min(50, max(5, -(-20_000 // n_rows)))
        if not (isinstance(passes, int | np.integer) and passes >= 1):
            raise DospaError(f"passes must be a whole number from 1 up, not {passes!r}")
        random = np.random.RandomState(_seed_of(self.random_state))
        for _ in range(passes):
            yield random.permutation(n_rows) if self.shuffle else np.arange(n_rows)

    def _learn(self, X: Any, labels: np.ndarray, weights: Any, is_fit: bool) -> None:
        for key, array in self._state.items():
            if array.ctypes.data % 64 or not array.flags.writeable:  # after unpickling
                self._state[key] = aligned_copy(array)
        largest = self._state.setdefault(LARGEST_WEIGHT, np.ones(len(self._problem)))
        if weights is None and (largest <= 1).all():  # the kernel is faster without weights
            largest[:] = 1
        elif weights is None:
            weights = np.ones(len(labels))
        orders = self._orders(len(labels)) if is_fit else [np.arange(len(labels))]
        self._make_passes(X, labels, orders, weights)

    @property
    def weights_(self) -> np.ndarray:
        """The model that `average` names, with the parts on its first axis.

        The last axis has a weight for each column of X, and then one for the bias. As in a run, a
        positive score speaks for a binary part's first class. The weights apply to X as it is, or
        with `normalize=True` to its unit rows.
        """
        weights = self._without_unit(self._models()[self._model_name()])
        used = self._fitted.fitted.get(USED)
        return weights if used is None else _spread(weights, used, self.n_features_in_)


@dataclass(eq=False, repr=False)
class DoSEstimator(PAEstimator):
    _kind = "dos"

    rank: int = 8
    _: KW_ONLY
    scale: float | None = None
    rate: float | None = None
    init: str = "dense"

    def _rule(self) -> dict[str, Any]:
        if self.rate is not None and self.variant not in WITH_RATE:
            warn(f"rate has no effect on variant {self.variant!r}; choose 'sgd'")
        return super()._rule() | {"rate": self.rate if self.variant in WITH_RATE else None}

    def _start(self) -> dict[str, Any]:
        seed = _seed_of(self.random_state)
        scale = _DEFAULT_SCALE if self.scale is None and self.normalize is None else self.scale
        return {"rank": self.rank, "seed": seed, "scale": scale, "init": self.init}

    @property
    def models_(self) -> list[DoSModel]:
        """The same model as `weights_`, as one `DoSModel` for each score."""
        weights = self.weights_
        return [DoSModel(*factors) for factors in weights.reshape(-1, *weights.shape[-3:])]
