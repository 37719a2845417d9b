"""The mission's own task, on real kernels, through the command and a running service."""

import numpy as np
import pandas as pd
import pytest

from grainsort import Client, Sorter
from grainsort.rpc.process import running_server


@pytest.fixture(scope="module")
def split(real_data, cli, tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("cereals"), pd.read_csv(real_data / "cereals.csv")
    unseen = table.index % 4 == 3
    table[~unseen].to_csv(folder / "t.csv", index=False)
    done = cli("train", folder / "t.csv", "--out", folder / "m.onnx")
    assert done.returncode == 0, done.stderr
    return folder / "m.onnx", table[unseen]


def test_unseen_kernels_meet_the_criteria_through_the_service(split, tmp_path):
    model, unseen = split
    with running_server(model, tmp_path) as server, Client(server.address) as client:
        accepted = client.classify(unseen, lot="L7").accepted
    np.testing.assert_array_equal(accepted, Sorter.load(model).classify(unseen).accepted)
    assert accepted[unseen.species == "wheat"].mean() >= 0.85
    assert accepted[unseen.species != "wheat"].mean() <= 0.01


def test_junk_and_a_dead_or_saturated_channel_are_rejected(split):
    sorter, unseen = Sorter.load(split[0]), split[1]
    values = unseen[sorter.feature_names]
    junk = np.random.default_rng(0).uniform(values.min(), values.max(), (200_000, 6))
    assert sorter.classify(junk).accepted.mean() <= 0.001
    for name in sorter.feature_names:
        for stuck in (0, values[name].max()):
            grains = values[unseen.species != "wheat"].assign(**{name: stuck})
            assert sorter.classify(grains).accepted.mean() <= 0.01
