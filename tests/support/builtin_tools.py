"""Calls built-in tools as the toolbox does, and serves HTTP for them on loopback."""

import asyncio
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from teamwright import ToolContext
from teamwright.toolbox.builtin import make_builtin
from teamwright.toolbox.function import as_tool


class Services:
    def __init__(self):
        self.kept, self.files = {}, {}

    async def memories(self):
        return dict(self.kept)

    async def remember(self, key, text, most):
        if key in self.kept or len(self.kept) < most:
            self.kept[key] = text
        return key in self.kept

    async def forget(self, key):
        del self.kept[key]

    async def artifact(self, name):
        return self.files.get(name)

    def free_name(self, name):
        return name

    def count_embedding(self, spec, tokens, texts, for_index):
        pass


class Caller:
    def __init__(self, name, root, **options):
        self.builtin = make_builtin(name, options, root)
        self.context = ToolContext("caller", None, "thread", "run", "call", services=Services())

    def __call__(self, **arguments):
        function = as_tool(self.builtin.function)
        assert function.parameters.problem(arguments) is None
        return asyncio.run(function.run(arguments, self.context))


@contextmanager
def serve():
    """A server that records requests. `site.reply(request)` gives (status, headers, body), or None to hang up."""
    site = SimpleNamespace(requests=[], reply=lambda request: (200, {}, "{}"))

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            site.requests.append(self)
            if reply := site.reply(self):
                status, headers, body = reply
                body = body.encode() if isinstance(body, str) else body
                self.send_response_only(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_DELETE = handle_any

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        site.port = server.server_port
        site.url = f"http://127.0.0.1:{site.port}"
        try:
            yield site
        finally:
            server.shutdown()
