"""Making a plan: resolving a spec against its data, and against the run that it goes on with."""

from collections.abc import Callable
from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import Any, Protocol

from dospa.cluster.user_code import UserCode
from dospa.data.alterations import StreamOptions
from dospa.data.infimnist.generator import Generator
from dospa.data.source import DataInfo, Source
from dospa.data.sources import code_of_source, locate, open_source
from dospa.data.store.generate import Recipe, plan_store
from dospa.data.store.reader import Store
from dospa.data.stream import Stream
from dospa.errors import DospaError
from dospa.features.base import Features
from dospa.features.registry import parse_features
from dospa.learners.base import Setup
from dospa.learners.problem import Problem
from dospa.learners.problems import make_problem
from dospa.learners.registry import Entry, family_of, make_entry, split_name
from dospa.runs.defaults import with_defaults
from dospa.runs.plan import Plan
from dospa.runs.prequential import DEFAULT_WINDOW
from dospa.runs.requirements import require_sound
from dospa.runs.spec import DEFAULT_EXAMPLES, OWN_STORE, Spec
from dospa.storage.folder import Folder


class Begun(Protocol):
    """What a run that has begun keeps, as its manifest has it."""

    spec: Spec
    data: DataInfo
    default_features: dict[str, Any]
    rungs: tuple[int, ...]


def make_plan(spec: Spec, find: Callable[[str], Begun | None] = lambda out: None) -> Plan:
    """Resolve and check a spec. `find` gives the run in a folder, if any. This writes nothing."""
    source = first = open_source(spec.data, spec.generator) if spec.data else None
    appended = source if isinstance(source, Store) and source.info.appends else None
    if appended and not spec.out:  # the folder keeps the name that it had before the appends
        named = with_defaults(spec, appended.as_of(0), None)
        spec = Spec.load(spec, out=named.out or named.default_out)
    begun = find(out) if (out := spec.out) else None
    if appended:
        first = _when_begun(appended, spec, begun)
        source = appended.with_info(period=first.n_train)
    spec = with_defaults(spec, first, begun.spec if begun else None) if first else spec
    folder = Folder.at(spec.out or spec.default_out)
    if Path(folder.url).is_file():
        raise DospaError(f"{folder} exists and is not a dospa run; choose another --out")
    if begun := begun if out else find(folder.url):
        spec = spec.model_copy(update={"features": _features(spec.features, begun)})
    stream = _make_stream(spec, folder, source)
    problem = make_problem(spec.multiclass, stream.source.info.classes, spec.pairs)
    setup = spec.features.setup((first or stream.source).info)
    entries = _make_entries(spec, stream, setup, problem)
    require_sound(spec, stream, problem, entries.values())
    resolved: dict[str, Any] = {"examples": stream.length, "data": spec.data and locate(spec.data)}
    resolved["window"] = (spec.window or DEFAULT_WINDOW) if spec.is_prequential else None
    resolved["start_from"] = spec.start_from and Folder.at(spec.start_from).url
    rungs = _rungs(spec, stream, begun) if spec.halving else ()
    return Plan(spec.model_copy(update=resolved), folder, stream, entries, problem, rungs)


def _features(given: Features, begun: Begun) -> Features:
    """An option that is left out keeps the value that it had, if that was its default then."""
    stored, defaults = begun.spec.features.model_dump(), begun.default_features
    kept = {key: value for key, value in defaults.items() if stored[key] == value}
    if given.kind != stored["kind"]:
        return given
    return parse_features(kept | given.model_dump(exclude_unset=True) | {"kind": given.kind})


def _when_begun(store: Store, spec: Spec, begun: Begun | None) -> Store:
    """The store that a run takes its defaults from, and makes its passes over."""
    if spec.is_prequential:
        return store.as_of(0)
    period = (begun and begun.data.period) or store.n_train
    return store.as_of(sum(append.start < period for append in store.info.appends))


def _rungs(spec: Spec, stream: Stream, begun: Begun | None) -> tuple[int, ...]:
    """Each is `halving` times as far as the one before. One family passes the last."""
    rungs, position, families = set[int](), stream.length, len(set(map(family_of, spec.learners)))
    while spec.halving and families > 1:
        position, families = position // spec.halving, ceil(families / spec.halving)
        rungs.add(position)
    found = begun.rungs if begun else sorted(rungs)
    return tuple(rung for rung in found if stream.delay + 1 < rung < stream.length)


def _make_entries(spec: Spec, stream: Stream, setup: Setup, problem: Problem) -> dict[str, Entry]:
    source_code = code_of_source(spec.data)
    kinds = {name: split_name(name)[0] for name in spec.learners}
    codes = {kind: UserCode.of(kind) for kind in set(kinds.values())}
    for code in codes.values():
        code.load()
    entries = {}
    for name, kind in kinds.items():
        digests = {"learner": codes[kind].digest, "source": source_code}
        more: dict[str, Any] = {
            "code": {k: v for k, v in digests.items() if v},
            "order_window": stream.order_window,
        }
        entry = make_entry(name, spec.seed, setup, problem).model_copy(update=more)
        if spec.is_prequential:  # the stream keeps its order, and the last model is tested
            order = entry.order if "order" in split_name(name)[1] else None
            options = {"rows_per_call": 1} | entry.options if entry.is_foreign else entry.options
            more = {"order": order, "default_model": entry.models[0], "options": options}
            entry = entry.model_copy(update=more)
        entries[name] = entry
    return entries


def _make_stream(spec: Spec, folder: Folder, source: Source | None) -> Stream:
    if source is None:
        recipe = Recipe(
            examples=spec.examples or DEFAULT_EXAMPLES, generator=spec.generator or Generator()
        )
        source, held = plan_store(folder / OWN_STORE, recipe), None
    else:
        held = source.length("train")
    options = spec.stream or StreamOptions()
    options.require_classes(source.info.classes)
    if held is None and (spec.passes > 1 or options.reshuffle):
        key = "passes" if spec.passes > 1 else "stream.reshuffle"
        raise DospaError(f"{key} needs a store as data: this source never ends")
    stream = Stream(source, 0, spec.validation or 0, options, spec.delay or 0, spec.passes)
    length = spec.examples or (held + stream.repeated if held else DEFAULT_EXAMPLES)
    if held is not None and length > held + stream.repeated:
        remedy = "generate more" if source.can_grow else "ask for more passes"
        raise DospaError(
            f"the run asks for {length:,} examples, but {spec.data} holds {held:,};"
            f" {remedy}, or ask for fewer"
        )
    if unreached := [a for a in stream.appends if a.start + stream.repeated >= length]:
        assert isinstance(source, Store)
        reached = source.as_of(source.info.appends.index(unreached[0]))
        source = reached.with_info(period=stream.period)
    stream = replace(stream, source=source, length=length)
    if stream.validation:
        if not (source.info.period or held):
            raise DospaError("validation needs a source that ends, or one that states its period")
        if stream.validation > stream.period // 2:
            raise DospaError(f"validation can hold out at most {stream.period // 2:,} examples")
        if stream.stored_length < stream.period:
            raise DospaError(f"validation needs a store of at least {stream.period:,} examples")
    return stream
