"""Runs each page's ```sh and ```python blocks in order, as a reader with a live service would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from grainsort.rpc.process import running_server
from grainsort_models import SIMULATED_WHEAT
from grainsort_training import simulate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.skipif(not shutil.which("bash"), reason="the examples are written for bash")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    shutil.copy(SIMULATED_WHEAT, tmp_path / "wheat.onnx")
    simulate(5400, seed=3).write(tmp_path / "grains.csv")
    with running_server(tmp_path / "wheat.onnx", tmp_path / "state") as server:
        environment = os.environ | {
            "GRAINSORT_SERVER": server.address,
            "GRAINSORT_STATE": str(tmp_path / "state"),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }
        for language, code in examples(page):
            if "grpcurl" in code and not shutil.which("grpcurl"):
                continue
            command = ["bash", "-euo", "pipefail"] if language == "sh" else [sys.executable]
            done = subprocess.run(
                [*command, "-c", code.replace("127.0.0.1:50051", server.address)],
                cwd=tmp_path,
                env=environment,
                capture_output=True,
                text=True,
                timeout=200,
            )
            assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
