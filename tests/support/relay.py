"""A TCP relay on loopback, which can drop connections as a managed service's gateway does."""

import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


@contextmanager
def relay(port, forward):
    """Gives its own port. `forward` takes the client's socket and the server's, and passes on
    requests. Answers pass unchanged. When it returns, both are closed.
    """

    def answer(server, client):
        with suppress(OSError):
            while data := server.recv(1 << 16):
                client.sendall(data)

    class Handler(BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
                threading.Thread(target=answer, args=(server, self.request), daemon=True).start()
                forward(self.request, server)

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield listener.server_address[1]
        listener.shutdown()
