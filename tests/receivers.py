"""Real servers on loopback for the outputs to talk to."""

import json
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def make_certificate(folder):
    """For 127.0.0.1, as `c.pem` and `k.pem`."""
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout k.pem -out c.pem -subj /CN=das"
    subprocess.run(
        [*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True, capture_output=True
    )


def wait_for(condition, timeout_s=60, pause_s=0.02):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(pause_s)
    return result


class Webhook:
    """`answer` gives the status for a message, or that with headers and a body.

    Only the messages that it accepts are kept, each with when it came.
    """

    def __init__(self, answer=lambda message: 200, tls=None):
        self.answer, self.tls, self.port, self.server = answer, tls, free_port(), None
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.port}/alarms"
        self.messages, self.requests, self.times = [], [], []
        self.paths = []  # of every request

    def start(self):
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                message = json.loads(body) if "json" in self.headers.get("Content-Type", "") else body
                hook.paths.append(f"{self.command} {self.path}")
                answer = hook.answer(message)
                status, headers, reply = answer if isinstance(answer, tuple) else (answer, {}, b"")
                if status == 200:
                    hook.times.append(time.time())
                    hook.requests.append((self.headers, body))
                    hook.messages.append(message)
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply)

            do_GET = do_POST

            def log_message(self, *arguments):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self.tls:
            self.server.socket = self.tls.wrap_socket(self.server.socket, server_side=True)
        self.server.handle_error = lambda *arguments: None  # a killed monitor leaves requests half sent
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def stop(self, *error):
        if self.server:
            self.server.shutdown()
            self.server.server_close()
        self.server = None

    __enter__, __exit__ = start, stop
