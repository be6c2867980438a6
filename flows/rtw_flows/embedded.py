"""A private Prefect server for one command: on loopback, behind a one-time password, gone with its parent."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager

START_SECONDS = 300


@contextmanager
def prefect_server() -> Iterator[None]:
    """Does nothing where PREFECT_API_URL names a server. Enter it before Prefect is imported."""
    if os.environ.get("PREFECT_API_URL"):
        yield
        return
    password = f"rtw:{secrets.token_urlsafe()}"
    # The socket listens from now on, so the first request simply waits while the server starts.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for name in [
            name for name in os.environ if name.startswith(("PREFECT_API", "PREFECT_SERVER", "PREFECT_PROFILE"))
        ]:
            del os.environ[name]  # The user's own database and keys are not this server's.
        os.environ.update(
            PREFECT_HOME=tempfile.mkdtemp(prefix="rtw-prefect-"),
            PREFECT_API_URL=f"http://127.0.0.1:{listener.getsockname()[1]}/api",
            PREFECT_API_AUTH_STRING=password,
            PREFECT_API_REQUEST_TIMEOUT=str(START_SECONDS),
            PREFECT_SERVER_ANALYTICS_ENABLED="false",
            PREFECT_LOGGING_TO_API_ENABLED="false",
            PREFECT_LOGGING_LEVEL="CRITICAL",
            no_proxy=",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"])),
        )
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env=os.environ | {"PREFECT_SERVER_API_AUTH_STRING": password},
        )
    try:
        yield
    finally:
        server.communicate()


def _serve(descriptor: int) -> None:
    def exit_with_parent() -> None:
        os.read(0, 1)  # Returns when the parent closes the pipe or dies.
        shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)
        os._exit(0)

    def serve() -> None:
        import uvicorn
        from prefect.server.api.server import create_app

        try:
            app = create_app(ephemeral=True, final=True)
            uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
        finally:
            listener.close()

    # Ctrl-C reaches the whole process group, and the parent still needs the server to record how the run ended.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    listener = socket.socket(fileno=descriptor)
    threading.Thread(target=serve, daemon=True).start()
    exit_with_parent()


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
