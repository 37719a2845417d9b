"""Damaged batches and tensors, through a real server: each is sorted whole or refused."""

import grpc
import numpy as np
import pytest

from grainsort.v1.inference_pb2 import ModelInferRequest, ModelInferResponse
from grainsort.v1.sorter_pb2 import ClassifyRequest, ClassifyResponse

CLASSIFY = "/grainsort.v1.SorterService/Classify"
INFER = "/inference.GRPCInferenceService/ModelInfer"
REFUSALS = {"INVALID_ARGUMENT", "NOT_FOUND", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION"}


def damaged(content, random):
    content = bytearray(content)
    for _ in range(random.integers(1, 4)):
        start = random.integers(len(content) + 1)
        removed, added = random.choice([(1, 1), (1, 1), (4, 4), (1, 0), (0, 2), (24, 0), (99, 0)])
        content[start : start + removed] = random.bytes(added)
    return bytes(content)


def batch(grains, form):
    if form == "plain":
        return ClassifyRequest(grains=[{"features": row} for row in grains.tolist()])
    if form == "packed":
        return ClassifyRequest(packed_features=grains.tobytes(), feature_count=6)
    request = ModelInferRequest(model_name="sorter")
    tensor = request.inputs.add(name="features", datatype="FP32", shape=grains.shape)
    if form == "raw tensor":
        request.raw_input_contents.append(grains.tobytes())
    else:
        tensor.contents.fp32_contents.extend(grains.ravel().tolist())
    return request


def read_classify(content, answer):
    request, response = ClassifyRequest.FromString(content), ClassifyResponse.FromString(answer)
    plain = [value for grain in request.grains for value in grain.features]
    accepted = list(response.packed_accepted) or [one.accepted for one in response.verdicts]
    return plain or np.frombuffer(request.packed_features, "<f4"), accepted


def read_infer(content, answer):
    request, response = ModelInferRequest.FromString(content), ModelInferResponse.FromString(answer)
    if raw := request.raw_input_contents:
        return np.frombuffer(raw[0], "<f4"), list(response.raw_output_contents[1])
    return request.inputs[0].contents.fp32_contents[:], response.outputs[1].contents.bool_contents


@pytest.mark.parametrize("form", ["packed", "plain", "raw tensor", "typed tensor"])
def test_a_damaged_request_is_sorted_whole_or_refused(form, server, channel, sorter, grains):
    method, read = (INFER, read_infer) if "tensor" in form else (CLASSIFY, read_classify)
    call, random = channel.unary_unary(method), np.random.default_rng(len(form))
    wheat = grains[sorter.classify(grains).accepted][:3].astype("<f4")
    whole, outcomes = batch(wheat, form).SerializeToString(), []
    for _ in range(600):
        content = damaged(whole, random)
        try:
            values, accepted = read(content, call(content, timeout=10))
        except grpc.RpcError as refusal:
            outcomes.append(refusal.code().name)
        else:
            outcomes.append("OK")
            assert list(accepted) == sorter.classify(np.reshape(values, (-1, 6))).accepted.tolist()
    assert {"OK", "INVALID_ARGUMENT"} <= set(outcomes) <= {"OK", *REFUSALS}
    assert "Traceback" not in server.log.read_text()


def test_any_bit_pattern_is_counted_and_leaves_the_lot_readable(client, server, lot_id):
    junk = np.frombuffer(np.random.default_rng(0).bytes(24 * 50_000), np.float32).reshape(-1, 6)
    verdicts, lot = client.classify(junk, lot_id), client.close_lot(lot_id)
    assert not verdicts.accepted.any()
    assert (lot.grain_count, lot.invalid_count) == (50_000, (~np.isfinite(junk)).any(axis=1).sum())
    assert "Warning" not in server.log.read_text()
