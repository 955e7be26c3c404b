"""A proxy in front of a test's server, which fails as a network or a busy service does."""

import contextlib
import http.client
import http.server
import threading
from urllib.parse import urlsplit


class Request(http.server.BaseHTTPRequestHandler):
    """A fault is a function of the request. If it returns, the connection is closed."""

    protocol_version = "HTTP/1.1"

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.close_connection = True
        with contextlib.suppress(ConnectionError):
            self.server.proxy.fault_for(self)(self)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_CONNECT = serve

    def forward(self):
        """The server's status, headers and body."""
        with contextlib.closing(http.client.HTTPConnection(self.server.proxy.target)) as server:
            server.request(self.command, self.path, self.body, dict(self.headers))
            answer = server.getresponse()
            return answer.status, {k.title(): v for k, v in answer.getheaders()}, answer.read()

    def answer(self, status, headers, body=b""):
        self.send_response_only(status)
        headers = {"Content-Length": len(body)} | headers | {"Connection": "close"}
        for key, value in headers.items():
            if key != "Transfer-Encoding":
                self.send_header(key, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)


def relay(request):
    request.answer(*request.forward())


def lose_answer(request):
    request.forward()


def lose_request(request):
    pass


def cut_short(request):
    status, headers, body = request.forward()
    request.answer(status, headers, body[: len(body) // 2])


def refuse(status, **headers):
    return lambda request: request.answer(status, headers)


class Stall:
    """Holds requests back until `release`, which returns once the server has answered one."""

    def __init__(self):
        self.arrived, self._released, self._answered = (threading.Event() for _ in range(3))

    def __call__(self, request):
        self.arrived.set()
        self._released.wait(120)
        answer = request.forward()
        self._answered.set()
        request.answer(*answer)

    def release(self):
        self._released.set()
        assert self._answered.wait(60)


class Proxy:
    def __init__(self, target, tls=None):
        self.target, self._tls, self._port = urlsplit(target).netloc, tls, 0
        self._rules, self._lock, self.seen = [], threading.Lock(), []
        self.come_back()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._port}"

    def on(self, method, part, fault, times=1):
        """The next requests of this method, or of any, with the `part` in their path."""
        self._rules.append([method, part, fault, times])

    def mend(self):
        self._rules.clear()

    def fault_for(self, request):
        with self._lock:
            self.seen.append((request.command, request.path))
            for rule in self._rules:
                method, part, fault, times = rule
                if times and method in (None, request.command) and part in request.path:
                    rule[-1] -= 1
                    return fault
        return relay

    def go_away(self):
        self._server.shutdown()
        self._server.server_close()

    close = go_away

    def come_back(self):
        self._server = server = http.server.ThreadingHTTPServer(("127.0.0.1", self._port), Request)
        server.socket.listen(128)
        if self._tls:
            server.socket = self._tls.wrap_socket(server.socket, server_side=True)
        server.proxy, self._port = self, server.server_port
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
