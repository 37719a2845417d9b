"""The calls of sorter.proto, over the ledger."""

import asyncio
import logging
from pathlib import Path

import grpc
import msgspec

from grainsort.errors import GrainsortError
from grainsort.lots.keeper import Keeper
from grainsort.lots.ledger import Ledger
from grainsort.lots.lot import Conflict, OverLimit
from grainsort.model.sorter import Sorter
from grainsort.rpc.batches import check_features, read_grains, write_verdicts
from grainsort.rpc.messages import read_lot, read_terms
from grainsort.rpc.server.assessor import Assessor
from grainsort.rpc.server.calls import Context, refuse, unary_calls
from grainsort.rpc.status import NoAnswer
from grainsort.v1 import sorter_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["SorterService"]
MAX_STREAMS = 64

_log = logging.getLogger(__name__)


class Servicer:
    def __init__(self, model: Path, ledger: Ledger, keeper: Keeper, assessor: Assessor) -> None:
        self._model, self._ledger, self._keeper, self._assessor = model, ledger, keeper, assessor
        self._streams = 0
        self._reloading = asyncio.Lock()
        self.stopping = False

    def handler(self) -> grpc.GenericRpcHandler:
        calls = unary_calls(self, pb, {*SERVICE.methods_by_name} - {"ClassifyStream"})
        calls["ClassifyStream"] = grpc.stream_stream_rpc_method_handler(self.ClassifyStream)
        return grpc.method_handlers_generic_handler(SERVICE.full_name, calls)

    async def Classify(self, request: pb.ClassifyRequest) -> pb.ClassifyResponse:
        ledger, lot_id = self._ledger, request.lot_id
        grains = read_grains(request, ledger.sorter_of(lot_id).feature_names)
        verdicts, repeated = ledger.sort(lot_id, grains, request.sender, request.sequence)
        return write_verdicts(request, verdicts, repeated)

    async def ClassifyStream(self, requests: object, context: Context) -> None:
        self._streams += 1
        try:
            if self._streams > MAX_STREAMS:
                raise OverLimit(f"at most {MAX_STREAMS} streams can be open: close one first")
            # Nothing more is read until the answer is on its way, so a stalled client stalls alone.
            while isinstance(content := await context.read(), bytes):
                if self.stopping:
                    raise NoAnswer("the server is stopping")
                response = await self.Classify(pb.ClassifyRequest.FromString(content))
                await context.write(response.SerializeToString())
        except Exception as error:
            await refuse(error, context)
        finally:
            self._streams -= 1

    async def GetModel(self, request: object) -> pb.GetModelResponse:
        return pb.GetModelResponse(model=self._describe_model())

    async def ReloadModel(self, request: object = None) -> pb.ReloadModelResponse:
        async with self._reloading:
            try:
                sorter = await asyncio.to_thread(Sorter.load, self._model)
                check_features(sorter.feature_names, self._ledger.sorter.feature_names)
            except (GrainsortError, OSError) as error:
                _log.warning(refusal := f"reload refused, and the old model stays: {error}")
                raise Conflict(refusal) from None
            # Stored before any lot has it, or a crash could leave a lot without its model.
            self._keeper.keep_model(sorter)
            await self._keeper.save()
            self._ledger.use(sorter)
            _log.info("reloaded %s: new lots get model %s", self._model, sorter.sha256[:12])
        return pb.ReloadModelResponse(model=self._describe_model())

    async def OpenLot(self, request: pb.OpenLotRequest) -> pb.OpenLotResponse:
        self._ledger.open(request.lot_id, request.note, read_terms(request.terms))
        return pb.OpenLotResponse(lot=await self._assessor.lot(request.lot_id))

    async def GetLot(self, request: pb.GetLotRequest) -> pb.GetLotResponse:
        return pb.GetLotResponse(
            lot=await self._assessor.lot(request.lot_id or self._ledger.unassigned_id)
        )

    async def ListLots(self, request: pb.ListLotsRequest) -> pb.ListLotsResponse:
        return await self._assessor.page(request.page_token, request.page_size)

    async def CloseLot(self, request: pb.CloseLotRequest) -> pb.CloseLotResponse:
        number = self._ledger.close(request.lot_id)
        # A caller that gives up must not leave a closed lot without its fixed figures.
        return pb.CloseLotResponse(lot=await asyncio.shield(self._fix(number, request.lot_id)))

    async def _fix(self, number: int, lot_id: str) -> pb.Lot:
        lot = await self._assessor.lot(lot_id)
        self._keeper.keep_figures(number, read_lot(lot))
        await self._keeper.save()
        lot.saved = self._keeper.is_saved(lot_id)
        return lot

    def _describe_model(self) -> pb.Model:
        sorter = self._ledger.sorter
        return pb.Model(
            sha256=sorter.sha256,
            feature_names=sorter.feature_names,
            card_json=msgspec.json.encode(sorter.card).decode(),
        )
