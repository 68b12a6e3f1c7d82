"""A scripted model server on loopback, for the real `openai` and `anthropic` clients.

It speaks OpenAI's chat completions and Responses, and Anthropic's messages, whole or streamed. `ChatServer.log` has
each request and what was billed for it, which is what a record of calls is held to.
"""

import json
import threading
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import chat_formats


@dataclass
class Reply:
    """What the server is to answer. In a script, a text or an HTTP status stands for a reply with only that."""

    text: str = ""
    tools: list[tuple[str, dict]] = field(default_factory=list)
    """The name and the arguments of each tool to call."""
    reasoning: str = ""
    tokens: tuple[int, int] | None = None
    """Input with cached tokens, and output with reasoning. By default a token for each message, and for each word."""
    cached: int = 0
    cache_write: int = 0
    """Only Anthropic's format tells these."""
    cut: bool = False
    """Whether the reply ends for lack of tokens."""
    status: int = 200
    breaks: bool = False
    """Whether a stream ends in an error once its text has been sent."""
    wait: Callable[[], object] | None = None
    """Called before the server answers. It delays the reply: give it an event's or a barrier's `wait`."""
    message: dict | None = None
    """For chat completions, parts of the message that replace those made from the above."""


@dataclass
class Exchange:
    """One request, and its answer."""

    api: str
    """`completions`, `responses` or `messages`."""
    request: dict
    reply: Reply
    id: str

    @property
    def messages(self):
        return self.request.get("messages") or self.request["input"]

    @property
    def tool_calls(self):
        """The id, the name and the arguments of each."""
        return [(f"{self.id}-{at}", name, arguments) for at, (name, arguments) in enumerate(self.reply.tools)]

    @property
    def usage(self):
        """What was billed, under the names of `Usage`."""
        reply, thought = self.reply, len(self.reply.reasoning.split())
        usual = len(self.messages) + reply.cached + reply.cache_write, len(reply.text.split()) + thought
        tokens = reply.tokens or usual
        counts = {
            "input_tokens": tokens[0],
            "output_tokens": tokens[1],
            "cached_tokens": reply.cached,
            "cache_write_tokens": reply.cache_write if self.api == "messages" else 0,
            "reasoning_tokens": 0 if self.api == "messages" else thought,
        }
        return counts if reply.status == 200 else dict.fromkeys(counts, 0)


class ChatServer:
    """Answers with `script` in order, and repeats its last. An item may be a function of the request's messages."""

    def __init__(self, *script):
        self.script, self.log = [*script] or ["Done."], []
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.chat = self
        self.root = f"http://127.0.0.1:{self._server.server_port}"
        """The `base_url` for Anthropic's client."""
        self.url = f"{self.root}/v1"
        """The `base_url` for OpenAI's client."""
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def billed(self, count="input_tokens"):
        return sum(exchange.usage[count] for exchange in self.log)

    def answer(self, api, request):
        with self._lock:
            number = len(self.log)
            self.log.append(exchange := Exchange(api, request, Reply(), f"reply-{number}"))
        reply = self.script[min(number, len(self.script) - 1)]
        match reply(exchange.messages) if callable(reply) else reply:
            case str(text):
                exchange.reply = Reply(text)
            case int(status):
                exchange.reply = Reply(status=status)
            case dict(message):
                exchange.reply = Reply(message.get("content") or "", message=message)
            case other:
                exchange.reply = other
        if exchange.reply.wait:
            exchange.reply.wait()
        return exchange


@contextmanager
def chat_server(answer):
    """Gives its URL. `answer(messages)` returns a reply's text, its whole message, or an HTTP status to fail with."""
    with ChatServer(answer) as server:
        yield server.url


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        exchange = self.server.chat.answer(self.path.partition("?")[0].rpartition("/")[2], request)
        whole, streamed = chat_formats.BY_API[exchange.api]
        status, kind = exchange.reply.status, "application/json"
        if status != 200:
            body = json.dumps(chat_formats.ERROR)
        elif request.get("stream"):
            body, kind = "".join(map(_event, streamed(exchange))), "text/event-stream"
        else:
            body = json.dumps(whole(exchange))
        with suppress(ConnectionError):  # The client has given up.
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *parts):
        pass


def _event(data):
    if isinstance(data, str):
        return f"data: {data}\n\n"
    return (f"event: {data['type']}\n" if "type" in data else "") + f"data: {json.dumps(data)}\n\n"
