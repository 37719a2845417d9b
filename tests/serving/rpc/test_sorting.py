"""Verdicts and counts, through each of the client's paths."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from grainsort import Client, InputError
from grainsort.lots.lot import UnknownLot
from grainsort.rpc.batches import MAX_GRAINS


def by_call(client, grains, lot):
    return client.classify(grains, lot=lot)


def by_stream(client, grains, lot):
    with client.stream(lot=lot) as stream:
        return stream.classify(grains)


def by_batches(client, grains, lot):
    (verdicts,) = client.classify_batches([grains], lot=lot)
    return verdicts


every_path = pytest.mark.parametrize("classify", [by_call, by_stream, by_batches])


@every_path
def test_verdicts_are_those_of_a_bare_session(classify, client, model_path, grains, lot_id):
    session = onnxruntime.InferenceSession(model_path)
    accept, score = session.run(["accept", "score"], {"features": grains.astype(np.float32)})
    verdicts = classify(client, grains, lot_id)
    assert 0 < accept.sum() < len(grains)
    np.testing.assert_array_equal(verdicts.accepted, accept)
    np.testing.assert_allclose(verdicts.scores, score, atol=1e-4)
    lot = client.lot(lot_id)
    assert (lot.grain_count, lot.accepted_count) == (len(grains), accept.sum())
    assert lot.yield_fraction == accept.mean()


@every_path
def test_an_invalid_grain_is_ejected_and_its_batch_goes_on(
    classify, client, sorter, grains, lot_id
):
    wheat = grains[sorter.classify(grains).accepted][:5].copy()
    wheat[[0, 2, 3], [0, 5, 2]] = np.nan, np.inf, -np.inf
    verdicts = classify(client, wheat, lot_id)
    assert verdicts.accepted.tolist() == [False, True, False, False, True]
    assert verdicts.invalid.tolist() == [True, False, True, True, False]
    lot = client.lot(lot_id)
    assert (lot.accepted_count, lot.rejected_count, lot.invalid_count) == (2, 0, 3)


@every_path
@pytest.mark.parametrize("count", [0, 1, MAX_GRAINS, 5 * MAX_GRAINS + 1])
def test_a_batch_of_any_size_is_sorted(classify, count, client, sorter, grains, lot_id):
    batch = np.resize(grains, (count, 6))
    verdicts = classify(client, batch, lot_id)
    np.testing.assert_array_equal(verdicts.accepted, sorter.classify(batch).accepted)
    assert client.lot(lot_id).grain_count == count


@every_path
def test_a_data_frame_is_read_by_column_name(classify, client, sorter, grains):
    frame = pd.DataFrame(grains, columns=client.feature_names).iloc[:, ::-1]
    np.testing.assert_array_equal(
        classify(client, frame, None).accepted, sorter.classify(grains).accepted
    )


@every_path
def test_other_feature_names_are_refused(classify, server, sorter, grains, lot_id):
    with Client(server.address, sorter.feature_names[::-1]) as client:
        with pytest.raises(InputError, match=f"takes the features.*{sorter.feature_names[0]}"):
            classify(client, grains, lot_id)
        with pytest.raises(UnknownLot):
            client.lot(lot_id)


def test_feature_names_match_without_regard_to_case(server, sorter, grains):
    with Client(server.address, [name.upper() for name in sorter.feature_names]) as client:
        assert len(client.classify(grains)) == len(grains)


def test_merged_batches_come_back_apart_and_in_order(client, sorter, grains, lot_id):
    cuts = np.sort(np.random.default_rng(0).integers(0, 40_000, 900))
    batches = np.split(np.resize(grains, (40_000, 6)), cuts)
    for batch, verdicts in zip(batches, client.classify_batches(batches, lot_id), strict=True):
        np.testing.assert_array_equal(verdicts.accepted, sorter.classify(batch).accepted)
    assert client.lot(lot_id).grain_count == 40_000


def test_a_source_may_refill_one_buffer(client, sorter, grains):
    def refilled(buffer):
        for batch in np.split(grains, 100):
            buffer[:] = batch
            yield buffer

    answers = client.classify_batches(refilled(np.empty((20, 6), np.float32)))
    accepted = np.concatenate([verdicts.accepted for verdicts in answers])
    np.testing.assert_array_equal(accepted, sorter.classify(grains).accepted)


def test_a_verdict_does_not_wait_for_the_next_batch(client, grains):
    answered = threading.Semaphore(0)

    def one_at_a_time():
        for _ in range(5):
            yield grains
            assert answered.acquire(timeout=10)

    assert len([answered.release() for _ in client.classify_batches(one_at_a_time())]) == 5


def test_a_bad_batch_raises_after_the_verdicts_before_it(client, grains, lot_id):
    answers = client.classify_batches([grains, grains, grains[:, :5], grains], lot_id)
    assert [len(next(answers)), len(next(answers))] == [len(grains)] * 2
    with pytest.raises(InputError, match="shape"):
        next(answers)
    assert client.lot(lot_id).grain_count == 2 * len(grains)


def test_threads_share_a_client_a_stream_and_a_lot(client, sorter, grains, lot_id):
    batches = np.split(grains, 200)
    with client.stream(lot_id) as stream, ThreadPoolExecutor(8) as pool:
        called = pool.map(lambda batch: client.classify(batch, lot_id), batches)
        for answers in list(pool.map(stream.classify, batches)), list(called):
            accepted = np.concatenate([verdicts.accepted for verdicts in answers])
            np.testing.assert_array_equal(accepted, sorter.classify(grains).accepted)
    assert client.lot(lot_id).grain_count == 2 * len(grains)


def test_grains_without_a_lot_are_counted(client, grains):
    client.classify(grains)
    before = client.lot()
    client.classify(grains[:7])
    assert client.lot(before.id).grain_count == before.grain_count + 7


def test_the_model_is_described(client, sorter):
    model = client.model()
    assert (model.sha256, model.feature_names) == (sorter.sha256, sorter.feature_names)
    assert model.card == sorter.card
