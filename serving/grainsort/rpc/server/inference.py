"""The six calls of the Open Inference Protocol (KServe v2), over the same ledger."""

from importlib.metadata import version

import grpc

from grainsort.errors import InputError
from grainsort.lots.ledger import Ledger
from grainsort.model.file import INPUT
from grainsort.rpc.server.calls import unary_calls
from grainsort.rpc.server.tensors import OUTPUT_TYPES, read_input, read_outputs, write_outputs
from grainsort.rpc.status import UnknownModel
from grainsort.v1 import inference_pb2 as pb

SERVICE = "inference.GRPCInferenceService"
CALLS = ["ServerLive", "ServerReady", "ModelReady", "ServerMetadata", "ModelMetadata", "ModelInfer"]
_NAME, _VERSION = "sorter", "1"


class Inference:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def handler(self) -> grpc.GenericRpcHandler:
        return grpc.method_handlers_generic_handler(SERVICE, unary_calls(self, pb, CALLS))

    async def ServerLive(self, request: object) -> pb.ServerLiveResponse:
        return pb.ServerLiveResponse(live=True)

    async def ServerReady(self, request: object) -> pb.ServerReadyResponse:
        return pb.ServerReadyResponse(ready=True)

    async def ModelReady(self, request: pb.ModelReadyRequest) -> pb.ModelReadyResponse:
        return pb.ModelReadyResponse(ready=_is_ours(request.name, request.version))

    async def ServerMetadata(self, request: object) -> pb.ServerMetadataResponse:
        return pb.ServerMetadataResponse(name="grainsort", version=version("grainsort"))

    async def ModelMetadata(self, request: pb.ModelMetadataRequest) -> pb.ModelMetadataResponse:
        _check_model(request.name, request.version)
        model = pb.ModelMetadataResponse(name=_NAME, versions=[_VERSION], platform="onnx_onnxv1")
        width = len(self._ledger.sorter.feature_names)
        model.inputs.add(name=INPUT, datatype="FP32", shape=[-1, width])
        for name, datatype in OUTPUT_TYPES.items():
            model.outputs.add(name=name, datatype=datatype, shape=[-1])
        return model

    async def ModelInfer(self, request: pb.ModelInferRequest) -> pb.ModelInferResponse:
        _check_model(request.model_name, request.model_version)
        lot_id, outputs = _lot_id(request), read_outputs(request)
        grains = read_input(request, len(self._ledger.sorter_of(lot_id).feature_names))
        numbers = _number(request, "sender"), _number(request, "sequence")
        verdicts, _ = self._ledger.sort(lot_id, grains, *numbers)
        response = pb.ModelInferResponse(model_name=_NAME, model_version=_VERSION, id=request.id)
        write_outputs(response, outputs, verdicts, raw=bool(request.raw_input_contents))
        return response


def _is_ours(name: str, model_version: str) -> bool:
    return name == _NAME and model_version in ("", _VERSION)


def _check_model(name: str, model_version: str) -> None:
    if not _is_ours(name, model_version):
        raise UnknownModel(f"the only model is {_NAME!r}, version {_VERSION!r}")


def _lot_id(request: pb.ModelInferRequest) -> str:
    if "lot_id" in request.parameters:  # Ignored, it would count the grains in no lot.
        raise InputError("in this protocol, the lot's parameter is named 'lot', not 'lot_id'")
    if (lot := request.parameters.get("lot")) is None:
        return ""
    if not lot.HasField("string_param"):
        raise InputError("the parameter 'lot' must be a string")
    return lot.string_param


def _number(request: pb.ModelInferRequest, name: str) -> int:
    if (parameter := request.parameters.get(name)) is None:
        return 0
    if (number := parameter.uint64_param or parameter.int64_param) < 1:
        raise InputError(f"the parameter {name!r} must be an integer, from 1 up")
    return number
