"""The Streamlit app, set up so that only this machine reaches it and it reaches nothing."""

from __future__ import annotations

import gc
import socket
from typing import Final

import streamlit as st
import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose
from streamlit.web import bootstrap

from wavetrail_dashboard import page
from wavetrail_dashboard.api import Api

_HOSTS: Final = ["127.0.0.1", "localhost"]

# These win over the user's own Streamlit settings, which are meant for their own apps.
_OPTIONS: Final = {
    "browser.gatherUsageStats": False,
    "client.toolbarMode": "minimal",
    "global.developmentMode": False,
    "logger.level": "warning",
    "runner.postScriptGC": False,
    "server.address": "127.0.0.1",
    "server.allowedHosts": _HOSTS,
    "server.baseUrlPath": "",
    "server.enableAgentApi": False,
    "server.enableCORS": True,
    "server.fileWatcherType": "none",
    "server.headless": True,
}

# Inline scripts and blobs are how Streamlit starts and loads a component. No other origin is allowed at all.
_POLICY: Final = "default-src 'self' 'unsafe-inline' 'wasm-unsafe-eval' blob: data:; frame-ancestors 'self'"


class SameOrigin:
    """Refuses requests that other sites' pages make, and forbids the page to make any to them.

    Streamlit would refuse them too, but only after asking an outside service for this machine's address.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = _POLICY
            await send(message)

        app = self._app
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            if headers.get("origin") not in (None, f"http://{headers.get('host')}"):
                refusal = PlainTextResponse("The dashboard answers only its own page.", 403)
                app = refusal if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send_with_policy)


def run(listener: socket.socket, api: Api) -> None:
    """Serve on `listener`. A signal that stops the server is raised again once it has shut down."""

    def main() -> None:
        page.show()

    guards = [Middleware(TrustedHostMiddleware, allowed_hosts=_HOSTS), Middleware(SameOrigin)]
    app = st.App(main, routes=api.routes(), middleware=guards)
    bootstrap.load_config_options({**_OPTIONS, "server.port": listener.getsockname()[1]})
    config = uvicorn.Config(
        app,
        log_level="warning",
        timeout_graceful_shutdown=2,
        ws_per_message_deflate=False,
    )
    # A long run is millions of objects with no cycles, which the collector would otherwise go over again and again.
    gc.set_threshold(500_000)
    uvicorn.Server(config).run(sockets=[listener])
