"""Stands before a store on loopback, to count its requests, hold them back or drop them."""

import re
import socket
from contextlib import suppress
from select import select
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread


class Proxy(ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 64

    def __init__(self, minio):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.port = int(re.search(r":(\d+)", minio.query)[1])
        self.requests = []  # the method and the target of each that has passed
        self.lets_pass = lambda method, target: True
        Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def before(self, address):
        """The address of the same thing, through this proxy."""
        return address.replace(f":{self.port}&", f":{self.server_address[1]}&")

    def names(self, method):
        return [target.rpartition("/")[2] for each, target in self.requests if each == method]


class _Connection(BaseRequestHandler):
    def handle(self):
        client, proxy = self.request, self.server
        with (
            suppress(ConnectionError),
            socket.create_connection(("127.0.0.1", proxy.port)) as store,
        ):
            while data := (sender := select([client, store], [], [])[0][0]).recv(2**20):
                if sender is client and (line := re.match(rb"([A-Z]+) (/\S*) HTTP/1.1\r\n", data)):
                    if not proxy.lets_pass(*(request := (line[1].decode(), line[2].decode()))):
                        return
                    proxy.requests.append(request)
                (store if sender is client else client).sendall(data)
