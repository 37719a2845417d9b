"""Real files, as their owners saved them."""

import numpy as np
import pytest

from grainsort.tables import read_labelled, scan


@pytest.mark.parametrize(
    ("export", "twin"), [("dry_beans_semicolons.csv", "dry_beans.csv"), ("rice.xlsx", "rice.csv")]
)
def test_an_export_gives_the_values_of_its_clean_twin(real_data, export, twin):
    read, clean = read_labelled(real_data / "exports" / export), read_labelled(real_data / twin)
    assert (read.species, read.codes.tolist()) == (clean.species, clean.codes.tolist())
    np.testing.assert_allclose(read.features, clean.features, rtol=1e-6)


@pytest.mark.parametrize(
    ("export", "columns", "rows", "first"),
    [
        ("grainscan.csv", ["area_mm2", "grain ch1"], 224, [2513.08, 204.509]),
        ("imagej.csv", ["number", "perim.", "skew"], 5748, [1, 22.245, -5.358]),
        ("plantcv.txt", ["area", "hull-area"], 47, [6356, 6646]),
    ],
)
def test_an_unlabelled_export_is_sorted_but_not_trained_on(
    real_data, refusal, export, columns, rows, first
):
    path = real_data / "exports" / export
    (batch,) = scan(path, columns)
    assert (len(batch.features), batch.features[0].tolist()) == (rows, pytest.approx(first))
    assert "no label column" in refusal(path)


def test_text_and_booleans_are_no_measurements(real_data):
    table = read_labelled(real_data / "exports" / "plantcv.txt", label="genotype")
    assert table.features.shape == (47, 17)
    assert not {"HEADER_SHAPES", "in_bounds"} & set(table.feature_names)


def test_names_of_images_are_no_species(real_data, refusal):
    assert "different labels" in refusal(real_data / "exports" / "imagej.csv", label="Tag")


def test_an_export_without_a_header_is_told_so(real_data, refusal):
    assert "no header" in refusal(real_data / "exports" / "seeds_no_header.txt")
