"""The calls of sorter.proto, over the ledger."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import grpc
import msgspec

from grainsort.errors import GrainsortError
from grainsort.lots.keeper import Keeper
from grainsort.lots.ledger import Ledger
from grainsort.lots.lot import Conflict, OverLimit
from grainsort.model.sorter import Sorter
from grainsort.rpc.assessor import Assessor
from grainsort.rpc.batches import check_features, read_grains, write_verdicts
from grainsort.rpc.messages import read_terms, write_lot
from grainsort.rpc.status import NoAnswer, status_of
from grainsort.v1 import sorter_pb2 as pb
from grainsort.v1.sorter_pb2_grpc import SorterServiceServicer

MAX_STREAMS = 64

Context = grpc.aio.ServicerContext[Any, Any]
Call = TypeVar("Call", bound=Callable[..., Awaitable[Any]])

_log = logging.getLogger(__name__)


def answering(call: Call) -> Call:
    """Turn a call's errors into status codes. Only text written for users reaches a client."""

    @wraps(call)
    async def answer(self: object, request: object, context: Context) -> Any:
        try:
            return await call(self, request, context)
        except GrainsortError as error:
            await context.abort(*status_of(error))
        except grpc.aio.BaseError:
            raise  # The client has gone.
        except Exception:
            _log.exception("%s failed", call.__name__)
            await context.abort(grpc.StatusCode.INTERNAL, "see the server's log")

    return cast(Call, answer)


class Servicer(SorterServiceServicer):
    def __init__(self, model: Path, ledger: Ledger, keeper: Keeper, assessor: Assessor) -> None:
        self._model, self._ledger, self._keeper, self._assessor = model, ledger, keeper, assessor
        self._streams = 0
        self._reloading = asyncio.Lock()
        self.stopping = False

    @answering
    async def Classify(self, request: pb.ClassifyRequest, context: Context) -> pb.ClassifyResponse:
        return self._classify(request)

    @answering
    async def ClassifyStream(  # type: ignore[override]  # Writing is faster than yielding.
        self, requests: AsyncIterator[pb.ClassifyRequest], context: Context
    ) -> None:
        if self._streams >= MAX_STREAMS:
            raise OverLimit(f"at most {MAX_STREAMS} streams can be open: close one first")
        self._streams += 1
        try:
            # Nothing more is read until the answer is on its way, so a stalled client stalls alone.
            while (request := await context.read()) is not grpc.aio.EOF:
                if self.stopping:
                    raise NoAnswer("the server is stopping")
                await context.write(self._classify(request))
        finally:
            self._streams -= 1

    @answering
    async def GetModel(self, request: pb.GetModelRequest, context: Context) -> pb.GetModelResponse:
        return pb.GetModelResponse(model=self._describe_model())

    @answering
    async def ReloadModel(
        self, request: pb.ReloadModelRequest, context: Context
    ) -> pb.ReloadModelResponse:
        await self.reload()
        return pb.ReloadModelResponse(model=self._describe_model())

    @answering
    async def OpenLot(self, request: pb.OpenLotRequest, context: Context) -> pb.OpenLotResponse:
        self._ledger.open(request.lot_id, request.note, read_terms(request.terms))
        return pb.OpenLotResponse(lot=write_lot(await self._assessor.lot(request.lot_id)))

    @answering
    async def GetLot(self, request: pb.GetLotRequest, context: Context) -> pb.GetLotResponse:
        lot = await self._assessor.lot(request.lot_id or self._ledger.unassigned_id)
        return pb.GetLotResponse(lot=write_lot(lot))

    @answering
    async def ListLots(self, request: pb.ListLotsRequest, context: Context) -> pb.ListLotsResponse:
        return await self._assessor.page(request.page_token, request.page_size)

    @answering
    async def CloseLot(self, request: pb.CloseLotRequest, context: Context) -> pb.CloseLotResponse:
        number = self._ledger.close(request.lot_id)
        lot = await self._assessor.lot(request.lot_id)
        self._keeper.keep_figures(number, lot)
        await self._keeper.save()
        saved = self._keeper.is_saved(lot.id)
        return pb.CloseLotResponse(lot=write_lot(msgspec.structs.replace(lot, saved=saved)))

    async def reload(self) -> None:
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

    def _classify(self, request: pb.ClassifyRequest) -> pb.ClassifyResponse:
        ledger, lot_id = self._ledger, request.lot_id
        grains = read_grains(request, ledger.sorter_of(lot_id).feature_names)
        verdicts, repeated = ledger.sort(lot_id, grains, request.sender, request.sequence)
        response = write_verdicts(request, verdicts)
        response.already_counted = repeated
        return response

    def _describe_model(self) -> pb.Model:
        sorter = self._ledger.sorter
        return pb.Model(
            sha256=sorter.sha256,
            feature_names=sorter.feature_names,
            card_json=msgspec.json.encode(sorter.card).decode(),
        )
