"""Starting each server on one model file, and the leanest client for each peer."""

import json
import os
import subprocess
import sys
import time
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory

import grpc
import numpy as np
import psutil
from harness import peer_python

from grainsort.rpc.transport import CLIENT_OPTIONS
from grainsort.v1.inference_pb2 import ModelInferRequest, ModelInferResponse

HERE = Path(__file__).resolve().parent
IN_FLIGHT = 4
PORTS = {"grainsort": 50151, "KServe": 50152, "MLServer": 50153, "echo": 50154}
_PEERS = {"KServe": "kserve==0.21.0", "MLServer": "mlserver==1.7.1"}


def isolate():
    """Run this script again where loopback is the only network: KServe listens on every one."""
    if "ISOLATED" not in os.environ:
        for name in _PEERS:
            _python(name)
        script = 'ip link set lo up && ISOLATED=1 exec "$@"'
        unshare = ["unshare", "--net", "--map-root-user", "sh", "-c", script, "sh"]
        os.execvp("unshare", [*unshare, sys.executable, *sys.argv])


@dataclass
class Server:
    address: str
    process: psutil.Process
    ready_seconds: float

    def family(self):
        return [self.process, *self.process.children(recursive=True)]

    def megabytes(self):
        """Summed over its processes: all resident memory, and that which no file backs."""
        sizes = [one.memory_info() for one in self.family()]
        return np.sum([(size.rss, size.rss - size.shared) for size in sizes], axis=0) / 1e6

    def cpu_seconds(self):
        tasks = (path for one in self.family() for path in Path(f"/proc/{one.pid}/task").iterdir())
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


@contextmanager
def started(name, model, grains):
    """A server, timed from its command to its first answer."""
    address = f"127.0.0.1:{PORTS[name]}"
    environment = os.environ | {"MODEL": str(model), "PORT": str(PORTS[name])}
    with TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        command = _command(name, model, Path(folder))
        start = time.perf_counter()
        process = psutil.Popen(
            command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT
        )
        try:
            while not _answers(name, address, grains):
                if process.poll() is not None or time.perf_counter() > start + 60:
                    sys.exit(f"{name} did not start:\n{Path(log.name).read_text()}")
                time.sleep(0.01)
            yield Server(address, process, time.perf_counter() - start)
        finally:
            for one in [*process.children(recursive=True), process]:
                one.kill()
            process.wait()


class Inference:
    """The Open Inference Protocol, raw, on a bare channel: less work than tritonclient."""

    def __init__(self, address):
        self.channel = grpc.insecure_channel(address, CLIENT_OPTIONS)
        self._infer = self.channel.unary_unary(
            "/inference.GRPCInferenceService/ModelInfer",
            ModelInferRequest.SerializeToString,
            ModelInferResponse.FromString,
        )

    def classify(self, grains):
        return self._accepted(self._infer(self._request(grains), timeout=30))

    def classify_typed(self, grains):
        request = ModelInferRequest(model_name="sorter")
        tensor = request.inputs.add(name="features", datatype="FP32", shape=grains.shape)
        tensor.contents.fp32_contents.extend(grains.ravel().tolist())
        return self._infer(request, timeout=30).outputs[1].contents.bool_contents

    def classify_batches(self, batches):
        calls = _windowed(lambda one: self._infer.future(self._request(one), timeout=30), batches)
        return (self._accepted(call.result()) for call in calls)

    def _request(self, grains):
        request = ModelInferRequest(model_name="sorter", raw_input_contents=[grains.tobytes()])
        request.inputs.add(name="features", datatype="FP32", shape=grains.shape)
        return request

    def _accepted(self, response):
        return np.frombuffer(response.raw_output_contents[1], np.bool_)


class Echo:
    def __init__(self, address):
        self.channel = grpc.insecure_channel(address, CLIENT_OPTIONS)
        self._unary = self.channel.unary_unary("/Echo/Unary")
        self._requests = SimpleQueue()
        self._answers = self.channel.stream_stream("/Echo/Stream")(iter(self._requests.get, None))

    def classify(self, grains):
        return self._unary(grains.tobytes(), timeout=30)

    def stream(self, grains):
        self._requests.put(grains.tobytes())
        return next(self._answers)

    def classify_batches(self, batches):
        sent = _windowed(lambda one: self._requests.put(one.tobytes()), batches)
        return (next(self._answers) for _ in sent)


def _windowed(send, batches):
    """Yield what `send` returns, in order, keeping IN_FLIGHT batches sent ahead."""
    waiting = deque()
    for batch in batches:
        waiting.append(send(batch))
        if len(waiting) == IN_FLIGHT:
            yield waiting.popleft()
    yield from waiting


def _answers(name, address, grains):
    client = (Echo if name == "echo" else Inference)(address)
    with client.channel:
        try:
            client.classify(grains)
        except grpc.RpcError:
            return False
    return True


def _python(name):
    return peer_python(name.lower(), _PEERS[name], "onnxruntime")


def _command(name, model, folder):
    port = PORTS[name]
    if name == "grainsort":
        options = ["--state", folder / "state", "--listen", f"127.0.0.1:{port}"]
        return [sys.executable, "-m", "grainsort", "serve", model, *options]
    if name == "echo":
        return [sys.executable, HERE / "echo_server.py", str(port)]
    if name == "KServe":
        return [_python(name), HERE / "kserve_server.py"]
    settings = {"debug": False, "parallel_workers": 0, "metrics_endpoint": None}
    ports = {"host": "127.0.0.1", "grpc_port": port, "http_port": port + 100}
    (folder / "settings.json").write_text(json.dumps(settings | ports))
    runtime = {"name": "sorter", "implementation": "mlserver_model.Sorter"}
    (folder / "model-settings.json").write_text(json.dumps(runtime))
    (folder / "mlserver_model.py").write_bytes((HERE / "mlserver_model.py").read_bytes())
    return [_python(name).with_name("mlserver"), "start", folder]
