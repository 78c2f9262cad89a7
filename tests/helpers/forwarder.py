"""A network between us and a server on loopback: it counts, delays, goes silent or moves."""

import queue
import socket
import threading
import time
from contextlib import suppress


class Forwarder:
    def __init__(self, to, round_trip=0.0):
        """`to` is a port, which may be changed for later connections."""
        self.to, self.round_trip = to, round_trip
        self.on_the_way = lambda sent: sent
        """What becomes of a client's bytes."""
        self.trips = {}
        """For each connection, by its client's port: how often that has spoken after listening."""
        self._dead, self._is_silent, self._sockets = set(), False, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        _start(self._accept)

    def go_silent(self):
        """Nothing passes, and neither side is told. Connections are still accepted."""
        self._is_silent = True
        self._dead.update(self.trips)

    def come_back(self):
        """For new connections only."""
        self._is_silent = False

    def close(self):
        for each in (self._listener, *self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, (_, name) = self._listener.accept()
                self._sockets.append(client)
                self.trips[name] = 0
                if self._is_silent:
                    continue
                try:
                    server = socket.create_connection(("127.0.0.1", self.to))
                except OSError:
                    client.close()
                    continue
                self._sockets.append(server)
                last_speaker = [None]
                for source, sink in ((client, server), (server, client)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    on_its_way = queue.SimpleQueue()
                    _start(self._hear, name, source, source is client, last_speaker, on_its_way)
                    _start(self._deliver, name, sink, on_its_way)

    def _hear(self, name, source, is_client, last_speaker, on_its_way):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                self.trips[name] += is_client and last_speaker[0] is not source
                last_speaker[0] = source
                data = self.on_the_way(data) if is_client else data
                on_its_way.put((time.monotonic() + self.round_trip / 2, data))
        on_its_way.put((0, b""))

    def _deliver(self, name, sink, on_its_way):
        with suppress(OSError):
            for due, data in iter(on_its_way.get, (0, b"")):
                time.sleep(max(due - time.monotonic(), 0))
                if name not in self._dead:
                    sink.sendall(data)
            if name not in self._dead:
                sink.shutdown(socket.SHUT_WR)


def _start(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()
