"""Grains and verdicts as the tensors of the Open Inference Protocol."""

import numpy as np

from grainsort.errors import InputError
from grainsort.model.file import ACCEPT, INPUT, SCORE
from grainsort.model.verdicts import Grains, Verdicts
from grainsort.rpc.batches import FLOAT, check_size
from grainsort.v1.inference_pb2 import InferTensorContents, ModelInferRequest, ModelInferResponse

OUTPUT_TYPES = {SCORE: "FP32", ACCEPT: "BOOL"}


def read_input(request: ModelInferRequest, width: int) -> Grains:
    if len(request.inputs) != 1 or request.inputs[0].name != INPUT:
        raise InputError(f"give exactly one input, named {INPUT!r}")
    tensor, raw = request.inputs[0], request.raw_input_contents
    if tensor.datatype != "FP32":
        raise InputError(f"{INPUT} must have datatype FP32, not {tensor.datatype!r}")
    shape = tensor.shape[:9]
    if len(shape) != 2 or shape[0] < 0 or shape[1] != width:
        raise InputError(f"{INPUT} must have shape [n, {width}], not {shape}")
    check_size(shape[0])
    filled = [field.name for field, _ in tensor.contents.ListFields()]
    if len(raw) > 1 or filled not in ([], [] if raw else ["fp32_contents"]):
        raise InputError("give the values once: in raw_input_contents, or in fp32_contents")
    content = raw[0] if raw else _fp32_bytes(tensor.contents)
    if len(content) != shape[0] * width * FLOAT.itemsize:
        raise InputError(
            f"shape {shape} needs {shape[0] * width:,} float32 values; "
            f"got {len(content) / FLOAT.itemsize:,.10g}"
        )
    return np.ndarray(shape, FLOAT, content)


def _fp32_bytes(contents: InferTensorContents) -> bytes:
    # Protobuf packs repeated floats as little-endian bytes, so no Python float need be made.
    contents.DiscardUnknownFields()
    packed = contents.SerializeToString()
    return packed[len(packed) - len(contents.fp32_contents) * FLOAT.itemsize :]


def read_outputs(request: ModelInferRequest) -> list[str]:
    names = [output.name for output in request.outputs[:9]]
    if len(OUTPUT_TYPES.keys() & names) != len(names):
        raise InputError(f"ask for {SCORE!r} and {ACCEPT!r} at most once each; got {names}")
    return names or list(OUTPUT_TYPES)


def write_outputs(
    response: ModelInferResponse, names: list[str], verdicts: Verdicts, *, raw: bool
) -> None:
    for name in names:
        values = verdicts.scores if name == SCORE else verdicts.accepted
        tensor = response.outputs.add(name=name, datatype=OUTPUT_TYPES[name], shape=values.shape)
        if raw:
            response.raw_output_contents.append(values.tobytes())
        elif name == SCORE:
            tensor.contents.fp32_contents.extend(values.tolist())
        else:
            tensor.contents.bool_contents.extend(values.tolist())
