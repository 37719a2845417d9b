"""Opening, listing and closing lots, with a server and without."""

import grpc
import psutil
import pytest

from grainsort import Client, InputError
from grainsort.lots.archive import Archive
from grainsort.lots.ledger import MAX_OPEN_LOTS
from grainsort.lots.lot import Conflict, LotExists, OverLimit, UnknownLot
from grainsort.purity import Terms
from grainsort.v1.sorter_pb2 import ClassifyRequest
from grainsort.v1.sorter_pb2_grpc import SorterServiceStub

TERMS = Terms(limit="certified", thousand_kernel_weight_g=45, expected_species=["rye"])


def test_a_lot_opens_once_with_its_note_and_terms(client, lot_id):
    opened = client.open_lot(lot_id, "Nørre mark\nsilo 3", TERMS)
    assert (opened.state, opened.note, opened.terms) == ("open", "Nørre mark\nsilo 3", TERMS)
    assert (opened.grain_count, opened.yield_fraction, opened.purity) == (0, None, None)
    with pytest.raises(LotExists):
        client.open_lot(lot_id)
    assert client.lot(lot_id) == opened


def test_a_closed_lot_takes_no_more_grains(client, grains, lot_id):
    with client.stream(lot_id) as stream:
        stream.classify(grains)
        closed = client.close_lot(lot_id)
        for classify in stream.classify, lambda batch: client.classify(batch, lot_id):
            with pytest.raises(Conflict, match="closed"):
                classify(grains)
    assert (closed.state, closed.grain_count, closed.saved) == ("closed", len(grains), True)
    assert client.close_lot(lot_id) == client.lot(lot_id) == closed


def test_an_unknown_lot_is_named(client):
    for call in client.lot, client.close_lot:
        with pytest.raises(UnknownLot, match="never seen"):
            call("never seen")


@pytest.mark.parametrize("name", ["../../x", "'; DROP TABLE lots; --", "<b>Ærø 麦</b>", "x" * 128])
def test_a_lot_id_is_only_text(name, client, grains):
    client.classify(grains, name)
    assert (client.close_lot(name).id, client.lot(name).grain_count) == (name, len(grains))


@pytest.mark.parametrize("name", ["x" * 129, " L7", "a\nb", "\x1b[2J", "unassigned-1", 7])
def test_a_bad_lot_id_is_refused(name, client, grains):
    with pytest.raises(InputError, match="lot"):
        client.classify(grains, name)


def test_lots_read_the_same_with_a_server_and_without(serve, state, grains):
    server = serve()
    with Client(server.address) as client:
        client.open_lot("closed", terms=TERMS)
        for name in "closed", "open", None:
            client.classify(grains, name)
        client.close_lot("closed")
        served = [client.lot(name) for name in ("closed", "open", "")], list(client.lots())

    def stored():
        archive = Archive(state)
        return [archive.lot(name) for name in ("closed", "open", "")], list(archive.lots())

    assert [lot.id for lot in served[1]][1:] == ["open", "closed"]
    assert stored() == served
    server.process.terminate()
    assert server.process.wait() == 0
    assert stored() == served


def test_open_lots_are_limited(serve, grains):
    address = serve().address
    with Client(address) as client, grpc.insecure_channel(address) as channel:
        stub = SorterServiceStub(channel)
        requests = (ClassifyRequest(lot_id=f"L{n}") for n in range(MAX_OPEN_LOTS))
        assert len(list(stub.ClassifyStream(requests))) == MAX_OPEN_LOTS
        with pytest.raises(OverLimit, match="close one"):
            client.classify(grains, "one more")
        client.classify(grains)
        client.close_lot("L0")
        client.classify(grains, "one more")
        newest = [lot.id for lot in client.lots(limit=600)]
    assert newest[2:] == [f"L{MAX_OPEN_LOTS - n}" for n in range(1, 599)]


def test_the_assessor_is_replaced_if_it_dies_and_ends_with_the_server(serve, grains, until):
    server = serve()
    with Client(server.address) as client:
        client.classify(grains, "L")
        before = client.lot("L")
        (worker,) = psutil.Process(server.process.pid).children()
        worker.kill()
        assert client.lot("L") == before
    (worker,) = psutil.Process(server.process.pid).children()
    server.process.kill()
    assert until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
