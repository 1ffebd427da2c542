import asyncio
import gc
import socketserver
import threading

import pytest
from stub_server import StubServer

from ptrue.models.protocol import Generate
from ptrue.models.remote.model import RemoteModel
from ptrue.models.server import Server

REQUEST = Generate("Question 1?", 8)


@pytest.mark.parametrize("sent", [b"", b"This is not HTTP.\r\n\r\n"])
def test_a_connection_that_ends_without_a_reply_is_retried(sent, monkeypatch):
    monkeypatch.setattr("ptrue.models.remote.transport.FIRST_WAIT", 0.001)
    connections = []

    class Rude(socketserver.BaseRequestHandler):
        def handle(self):
            connections.append(self.request.recv(65536))
            self.request.sendall(sent)

    with socketserver.TCPServer(("127.0.0.1", 0), Rude) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_address[1]}/v1"
        reply = asyncio.run(RemoteModel("m", Server(url, retries=2)).reply(REQUEST))
        server.shutdown()
    assert (reply.code, len(connections)) == ("upstream_cut", 3)


def test_connections_close_with_their_event_loop(caplog):
    with StubServer() as stub:
        model = RemoteModel("m", Server(stub.base_url))
        for _ in range(2):
            assert asyncio.run(model.reply(REQUEST)).text == stub.answer(1)
        assert not model.transport._pools
        del model
        gc.collect()
    assert "Unclosed" not in caplog.text
