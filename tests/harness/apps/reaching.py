"""Uses of the network that no seam captures, each one swallowed."""

import asyncio
import os
import platform
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

from outside import chain

ADDRESS = ("127.0.0.1", int(os.environ["PORT"]))
GET = b"GET /size HTTP/1.0\r\n\r\n"


def connect():
    return socket.create_connection(ADDRESS)


@contextmanager
def connected():
    with connect() as connection:
        yield connection


class Feed:
    def read(self):
        with connected() as connection:
            connection.sendall(GET)
            return connection.recv(12).decode()


async def listen():
    reader, writer = await asyncio.open_connection(*ADDRESS)
    writer.write(GET)
    status = await reader.readexactly(12)
    writer.close()
    return status.decode()


async def in_a_thread():
    (await asyncio.to_thread(socket.create_connection, ADDRESS)).close()


def run_program():
    return subprocess.run([sys.executable, "-S", "-c", "open('ran', 'a').write('x')"], check=True).returncode


def upload():
    import curl_cffi

    form = curl_cffi.CurlMime.from_list([{"name": "a", "data": b"b"}])
    return curl_cffi.post("http://{}:{}/size".format(*ADDRESS), multipart=form).status_code


async def with_helpers(state):
    notes = [platform.processor(), subprocess.run(["uname"], capture_output=True, check=True).returncode]
    for helper in (Feed().read, run_program, upload):
        with suppress(Exception):
            notes.append(helper())
    for helper in (listen, in_a_thread):
        with suppress(Exception):
            notes.append(await helper())
    return {"notes": notes}


def by_itself(state, config):
    with suppress(Exception), socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.sendto(b"", ADDRESS)
    return {"notes": ["sent"]}


def main():
    return asyncio.run(chain(with_helpers, by_itself).compile().ainvoke({"notes": []}))


if __name__ == "__main__":
    main()
