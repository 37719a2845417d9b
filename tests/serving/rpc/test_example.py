import socket
import subprocess
import sys
from pathlib import Path

import pytest

from grainsort_training import simulate

EXAMPLE = Path(__file__).resolve().parents[3] / "docs" / "scanner.py"


@pytest.fixture
def valves(tmp_path, lot_id):
    """Runs the example on a simulated table, and gives the grains and which were ejected."""

    def run(address):
        grains = simulate(300, seed=3)
        grains.write(table := tmp_path / "grains.csv")
        marks = subprocess.check_output(
            [sys.executable, EXAMPLE, address, lot_id, table], text=True
        )
        return grains.features, [mark == "x" for mark in marks.replace("\n", "")]

    return run


def test_the_example_ejects_what_the_model_rejects(valves, server, sorter):
    grains, ejected = valves(server.address)
    assert ejected == (~sorter.classify(grains).accepted).tolist()


def test_the_example_ejects_everything_with_no_server(valves):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        assert valves(f"127.0.0.1:{unheard.getsockname()[1]}")[1] == [True] * 300
