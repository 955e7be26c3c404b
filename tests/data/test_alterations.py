"""The `stream` table of a spec."""

import shlex

import numpy as np
import pytest
from click.testing import CliRunner

import dospa
from dospa.cli.commands import dospa as command
from dospa.data.alterations import StreamOptions
from dospa.data.source import BLOCK
from dospa.data.store.reader import Store
from dospa.data.stream import Stream
from dospa.features.packed_block import PackedBlock
from dospa.features.raw import Raw
from dospa.features.stages import packers_of
from dospa.learners.one_vs_one import Pairs
from dospa.report.page.provenance import repeat_command
from dospa.runs.planning import make_plan
from tests import reference
from tests.support import digests

LENGTH = 3 * BLOCK + 1000


class Counting(dospa.Source):
    """Each example holds its own position, and its class is that modulo 4."""

    @property
    def info(self):
        classes = tuple("abcd")
        return dospa.DataInfo(
            identity="", description="", classes=classes, n_features=5, dtype="float32"
        )

    def length(self, group):
        return LENGTH

    def examples(self, group, start, stop):
        return np.arange(start, stop)[:, None] + np.arange(5) / 8, np.arange(start, stop) % 4


def read(length=LENGTH, start=0, classes=range(4), validation=0, **options):
    """Each example's values, its place in the source, its label and its place in the stream."""
    stream = Stream(Counting(), length, validation, StreamOptions(**options))
    blocks = [block for *_, block in stream.read(start, length, np.array(classes))]
    x = np.concatenate([block.in_order() for block in blocks])
    label, position = (
        np.concatenate([getattr(p, k) for p in blocks]) for k in ("label", "position")
    )
    return x, x[:, 0].astype(int), label, position


def test_noise_is_even_over_the_other_classes_and_stays_with_its_example():
    _, origin, label, _ = read(2 * LENGTH, label_noise=0.3)
    shares = np.bincount((label - origin) % 4) / len(label)
    np.testing.assert_allclose(shares, [0.7, 0.1, 0.1, 0.1], atol=0.004)
    np.testing.assert_array_equal(label[:LENGTH], label[LENGTH:])
    assert np.mean(read(label_noise=0.3, seed=1)[2] == label[:LENGTH]) < 0.6


def test_imbalance_keeps_each_class_at_its_share():
    _, origin, label, position = read(class_shares={"a": 0.1, "c": 0})
    np.testing.assert_allclose(np.bincount(label) / (LENGTH / 4), [0.1, 1, 0, 1], atol=0.005)
    np.testing.assert_array_equal(origin, position)


def test_a_change_comes_at_its_position_and_keeps_what_it_does_not_name():
    change = {"at": BLOCK + 77, "relabel": {"a": "b", "b": "a"}, "permute_features": True}
    x, origin, label, position = read(class_shares={"d": 0}, change=change)
    is_after = position >= BLOCK + 77
    np.testing.assert_array_equal(origin, np.flatnonzero(np.arange(LENGTH) % 4 < 3))
    np.testing.assert_array_equal(
        label, np.where(is_after, np.take([1, 0, 2], origin % 4), origin % 4)
    )
    (before,), (after,) = (np.unique(x[side] % 1, axis=0) * 8 for side in (~is_after, is_after))
    assert before.tolist() == sorted(after) != after.tolist()


@pytest.mark.parametrize("seed", range(4))
def test_each_pass_has_every_example_once_in_a_fresh_order(seed):
    _, origin, label, position = read(4 * LENGTH, reshuffle=True, seed=seed)
    np.testing.assert_array_equal(position, np.arange(4 * LENGTH))
    np.testing.assert_array_equal(label, origin % 4)
    passes = origin.reshape(4, LENGTH)
    assert (np.sort(passes) == np.arange(LENGTH)).all() and np.mean(np.diff(origin) == 1) < 0.001
    assert len({tuple(dict.fromkeys(order // BLOCK)) for order in passes}) > 1
    assert len(set(passes[0, :BLOCK] // BLOCK)) == 1  # features are fitted on a whole block


def test_a_reader_sees_the_same_stream_whatever_it_asks_for():
    options = {
        "label_noise": 0.2,
        "class_shares": {"b": 0.5},
        "reshuffle": True,
        "validation": 9000,
    }
    options["change"] = {"at": LENGTH + 5, "label_noise": 0, "permute_features": True}
    whole, some = read(2 * LENGTH, **options), read(LENGTH + 70_000, 1234, [1, 3], **options)
    kept = np.isin(whole[2], [1, 3]) & (whole[3] >= 1234) & (whole[3] < LENGTH + 70_000)
    for found, expected in zip(some, whole, strict=True):
        np.testing.assert_array_equal(found, expected[kept])
    assert not np.isin(whole[1], Stream(Counting(), LENGTH, 9000).held_out).any()


def test_a_block_with_a_change_fits_its_memory(tmp_path):
    random = np.random.default_rng(0)
    x, y = random.integers(1, 256, (2048, 784), np.uint8), random.integers(0, 10, 2048)
    x[:, 460:] = 0
    options = StreamOptions(reshuffle=True, change={"at": 1000, "label_noise": 0.1})
    stream = Stream(Store.open(dospa.import_data(tmp_path / "s", x, y, x, y)), 2048, 0, options)
    block, fetched = PackedBlock(stream, Raw()), stream.fetch(0, 2048, np.arange(10))
    block.fill([(0, fetched)], packers_of(Raw(), stream.source.info, {}))
    (batch,) = block.batches(0, 2048, Pairs.of(10), None)
    assert batch.rows.stop.max() <= len(batch.rows.value)
    ((*_, expected),) = stream.read(0, 2048, np.arange(10))
    np.testing.assert_allclose(
        dospa.to_dense(batch.rows), reference.rows(expected.in_order()), 1e-5
    )


@pytest.mark.slow
def test_a_run_learns_from_the_altered_stream_and_says_how_to_repeat_it(run, store, tmp_path):
    options = {"label_noise": 0.2, "reshuffle": True, "class_shares": {4: 0.5}}
    options["change"] = {"at": "2k", "relabel": {4: 9, 9: 4}, "permute_features": True}
    keys = {"data": store, "examples": 4000, "learners": "linear", "pairs": "4-9"}
    results = run(stream=options, report=True, out=tmp_path / "run", **keys)
    stream = make_plan(dospa.Spec.load(tmp_path / "run/spec.toml")).stream
    ((*_, seen),) = stream.read(0, 4000, np.array([4, 9]))
    signs = np.where(seen.label == 4, 1, -1)
    _, margins = reference.iterates(np.zeros(785), reference.rows(seen.in_order()), signs)
    assert results.mistakes[0, 0, -1] == np.sum(margins <= 0) > len(seen) / 5
    assert results.test_label.equals(run(**keys).test_label)
    assert "altered stream" in (tmp_path / "run/report.html").read_text()

    words = [
        *shlex.split(repeat_command(results.attrs["spec"]))[1:],
        "--out",
        str(tmp_path / "run"),
    ]
    again = CliRunner().invoke(command, [*words, "--dry-run"])
    assert again.exit_code == 0, again.output
    with pytest.raises(dospa.DospaError, match="stream was"):
        run(stream=options | {"seed": 1}, out=tmp_path / "run", **keys)
    assert digests(run(stream={"seed": 3}, **keys)) == digests(run(**keys))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"stream.label_noise": 10},
            "stream: label_noise: input should be less than or equal to 1",
        ),
        ({"stream.class_shares.four": 0.5}, "the data has no class 'four'"),
        ({"stream.change.label_noise": 0.5}, "at: field required"),
        ({"stream.reshuffle": True}, "stream.reshuffle needs a store"),
        ({"stream.label_noise": 0.1, "certificates": True}, "without stream options"),
    ],
)
def test_a_mistaken_option_is_named(keys, message):
    with pytest.raises(dospa.DospaError, match=message):
        dospa.dry_run(data="infimnist", **keys)
