"""A web site on loopback with the awkward answers that real ones give."""

import gzip
import json
import socket
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import zstandard

from tests.harness.providers import Providers

COOKIE = "cookie-value-0123456789"
ISSUED_TOKEN = "issued-0123456789abcdef"
SESSION = "session-0123456789"
SHORT_COOKIE = "qzx"
BINARY = bytes(range(256))
# "à" ends in the byte A0 in UTF-8, which is a space in Latin-1.
ACCENTED = [b"X-Utf8: " + "茅台 voilà".encode(), b"X-Latin: caf\xe9", b"X-Both: \xc3\xa9", b"X-Both: \xe9"]


class Site(Providers, BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.body = self.read_body()
        self.server.heard.append(self.path)
        with suppress(ConnectionError):
            parts = urlsplit(self.path).path.replace(":", "/").split("/")
            getattr(self, "at_" + ("busy" if "busy" in parts else parts[-1]))()

    do_POST = do_PUT = do_HEAD = do_GET

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def answer(self, body, status=200, **headers):
        self.send_response(status)
        headers = {"Content_Type": "application/json", "Content_Length": len(body)} | headers
        for name, value in headers.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def start_stream(self):
        self.answer(b"", Content_Type="text/event-stream", Content_Length=None, Transfer_Encoding="chunked")

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def at_quote(self):
        body = gzip.compress(json.dumps({"name": "贵州茅台"}, ensure_ascii=False).encode())
        self.answer(body, Content_Encoding="gzip", Set_Cookie=f"id={COOKIE}", X_Auth_Token=COOKIE, X_Page="7")

    def at_accented(self):
        """Quotes the request's `X-Said` in a header, byte for byte."""
        reason = "Déjà vu".encode(urlsplit(self.path).query)
        said = b"X-Said: " + self.headers.get("X-Said", "").encode("latin-1")
        lines = [b"HTTP/1.1 200 " + reason, *ACCENTED, said, b"Content-Length: 0", b"", b""]
        self.wfile.write(b"\r\n".join(lines))

    def at_zstd(self):
        self.answer(zstandard.compress("压缩".encode()), Content_Encoding="zstd")

    def at_gbk(self):
        self.answer("涨停".encode("gbk"), Content_Type="text/plain; charset=gbk")

    def at_binary(self):
        self.answer(BINARY, Content_Type="image/png")

    def at_size(self):
        self.answer(b"%d" % len(self.body))

    def at_moved(self):
        self.answer(b"", 302, Location="/gbk")

    def at_moved_for_good(self):
        self.answer(b"", 308, Location="/size")

    def at_missing(self):
        self.answer(b"no such page", 404)

    def at_busy(self):
        self.answer(b'{"error": {"message": "busy"}}', 503, Retry_After=7)

    def at_session(self):
        self.send_response(200)
        in_an_hour = self.date_time_string(time.time() + 3600)
        for cookie in (
            f"csrftoken={COOKIE}; Expires={in_an_hour}",
            f"sid={SHORT_COOKIE}; HttpOnly",
            "lang=en",
        ):
            self.send_header("Set-Cookie", cookie)
        self.send_header("X-Session-Id", SESSION)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def at_account(self):
        self.answer(json.dumps({"is_known": COOKIE in self.headers.get("Cookie", "")}).encode())

    def at_object(self):
        """Enough of S3 to put and get one object, whole or in parts."""
        if self.command in ("PUT", "POST"):
            result = b"<Result><UploadId>7</UploadId></Result>" * (self.command == "POST")
            return self.answer(result, ETag='"v1"', Content_Type="application/xml")
        start, _, end = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
        part = b"a report"[int(start) : int(end or 7) + 1]
        span = f"bytes {start}-{int(start) + len(part) - 1}/8" if "Range" in self.headers else None
        return self.answer(part, 206 if span else 200, ETag='"v1"', Content_Range=span)

    def at_absent(self):
        self.answer(b"<Error><Code>NoSuchKey</Code></Error>", 404, Content_Type="application/xml")

    def at_login(self):
        self.answer(json.dumps({"access_token": ISSUED_TOKEN}).encode())

    def at_refused(self):
        self.answer(
            gzip.compress(f"bad key {self.headers['X-Api-Key']}".encode()), 401, Content_Encoding="gzip"
        )

    def at_events(self):
        """The second event comes only once the client has had the first."""
        self.start_stream()
        self.chunk(b"data: one\n")
        self.chunk(b"data: two\n" if self.server.acks.acquire(timeout=10) else b"data: held back\n")
        self.chunk(b"")

    def at_ack(self):
        self.server.acks.release()
        self.answer(b"", 204)

    def at_endless(self):
        self.start_stream()
        while not self.server.is_over:
            self.chunk(b"data: tick\n")
            time.sleep(0.02)

    def at_broken(self):
        self.answer(b"half", Content_Length=100)
        self.close_connection = True

    def at_silent(self):
        self.rfile.read(1)  # until the client gives up
        self.close_connection = True

    def at_embeddings(self):
        data = [{"object": "embedding", "index": 0, "embedding": [0.5, 0.25]}]
        self.answer(json.dumps({"object": "list", "data": data, "model": "embedder"}).encode())

    def at_info(self):
        self.answer(b"{}")

    at_multipart = at_batch = at_runs = at_info  # LangSmith's

    def log_message(self, *args):
        pass


@contextmanager
def serve():
    """Gives the server, with its `url`, a `dead_url` that refuses connections, and the paths `heard`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server, socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        server.url, server.dead_url = (
            f"http://127.0.0.1:{s.getsockname()[1]}" for s in (server.socket, dead)
        )
        server.heard, server.acks, server.is_over = [], threading.Semaphore(0), False
        server.handle_error = lambda *_: None  # clients hang up on purpose
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.is_over = True
            server.shutdown()
