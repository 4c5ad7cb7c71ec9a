"""Stands between a saver and a test's own server, and loses what the server says."""

import contextlib
import socket
import threading


class Relay:
    def __init__(self, port):
        self.on_answer = None  # called before each is passed on; if it returns True, the answer is lost
        self._server, self._sockets = ("127.0.0.1", port), []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def lead_to(self, port):
        """As a name that is moved to another server: connections that are open stay where they are."""
        self._server = ("127.0.0.1", port)

    def cut(self):
        _close(*self._sockets)

    def close(self):
        _close(self._listener, *self._sockets)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                pair = self._listener.accept()[0], socket.create_connection(self._server)
                self._sockets += pair
                for arguments in ((*pair, False), (*pair[::-1], True)):
                    threading.Thread(target=self._pass_on, args=arguments, daemon=True).start()

    def _pass_on(self, source, target, is_answer):
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while data := source.recv(1 << 16):
                if not (is_answer and self.on_answer and self.on_answer()):
                    target.sendall(data)
        _close(source, target)


def _close(*sockets):
    for one in sockets:
        with contextlib.suppress(OSError):
            one.shutdown(socket.SHUT_RDWR)
        one.close()
