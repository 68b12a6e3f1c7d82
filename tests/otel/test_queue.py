"""A process and a backend that is prompt, busy, slow, silent or dead."""

import re
import signal
import socket
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import pytest

from tests.support.backends import backend
from tests.support.jaeger import Receiver
from tests.support.servers import environment, free_ports, python

over_both_protocols = pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])

GRAPH = """
    import wavetrail
    graph = wavetrail.Graph().add_node("only", lambda s: {"x": 1})
"""

# 300 MB of spans, far more than may be held. It prints the most megabytes in use at once.
FLOOD = """
    import tracemalloc
    from concurrent.futures import ThreadPoolExecutor
    from wavetrail.otel.provider import tracer_provider

    def step(n):
        tracer.start_span("step", attributes={"text": str(n).ljust(100_000)}).end()

    tracer = tracer_provider().get_tracer("test")
    tracemalloc.start()
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(step, range(3000)))
    print(tracemalloc.get_traced_memory()[1] >> 20)
"""


@contextmanager
def failing(how):
    if how == "slow":
        with backend(delay=4) as slow:
            yield slow.receiver
    else:
        with socket.create_server(("127.0.0.1", 0)) as silent:
            url = f"http://127.0.0.1:{silent.getsockname()[1] if how == 'silent' else free_ports(1)[0]}"
            yield Receiver(url, url)


@over_both_protocols
@pytest.mark.parametrize("how", ["dead", "silent", "slow"])
def test_exit_gives_up_with_one_line_that_counts_the_spans_and_names_the_runs(how, protocol):
    with failing(how) as receiver:
        # The request's own time limit is not what ends the wait.
        variables = receiver.variables(protocol) | {"OTEL_EXPORTER_OTLP_TIMEOUT": 600}
        result = python(GRAPH + "    print(graph.run({}).id, graph.run({}).id)", **variables)

    [line] = result.stderr.splitlines()
    assert line.startswith("4 spans were not sent")
    assert f"`wavetrail export RUN --otlp`: {', '.join(result.stdout.split())}." in line


def test_a_run_ended_by_sigterm_says_what_was_not_sent():
    program = """
    import os, signal, time, wavetrail
    wavetrail.Graph().add_node("only", lambda s: os.kill(os.getpid(), signal.SIGTERM) or time.sleep(60)).run({})
    """
    with failing("silent") as receiver:
        env = environment(**receiver.variables("http/protobuf"))
        ended = subprocess.run([sys.executable, "-c", textwrap.dedent(program)], env=env, capture_output=True)

    assert ended.returncode == -signal.SIGTERM
    assert b"2 spans were not sent" in ended.stderr


def test_a_silent_backend_costs_bounded_memory_and_every_dropped_span_is_counted():
    with failing("silent") as receiver:
        result = python(FLOOD, **receiver.variables("http/protobuf"))

    assert int(result.stdout) < 80
    assert result.stderr.startswith("3000 spans were not sent")


def test_a_prompt_backend_holds_a_flood_back_and_gets_all_of_it():
    with backend() as prompt:
        result = python(FLOOD, **prompt.receiver.variables("grpc"))

    assert int(result.stdout) < 80
    assert (len(prompt.spans), result.stderr) == (3000, "")


@over_both_protocols
def test_spans_outlast_an_outage(protocol):
    program = f"""{GRAPH}
    from wavetrail.otel.provider import tracer_provider
    graph.run({{}})
    print([tracer_provider().force_flush() for _ in range(3)])
    """
    with backend(busy_for=2) as busy:
        result = python(program, OTEL_EXPORTER_OTLP_TIMEOUT=0.7, **busy.receiver.variables(protocol))

    assert result.stdout.strip() == "[False, False, True]"
    assert (len(busy.spans), result.stderr) == (2, "")


def test_a_child_forked_during_a_grpc_request_sends_its_spans():
    program = """
    import multiprocessing, time
    from wavetrail.otel.provider import tracer_provider

    tracer = tracer_provider().get_tracer("test")
    for _ in range(4):
        for _ in range(1000):
            tracer.start_span("parent").end()
        time.sleep(0.1)
        child = multiprocessing.get_context("fork").Process(target=lambda: tracer.start_span("child").end())
        child.start()
        child.join()
    """
    with backend(delay=0.2) as server:
        result = python(program, **server.receiver.variables("grpc"))

    assert (len(server.spans), result.stderr) == (4004, "")


def test_a_run_in_a_late_exit_handler_is_sent():
    program = f"""{GRAPH}
    import atexit
    atexit.register(graph.run, {{}})
    graph.run({{}})
    """
    with backend() as healthy:
        result = python(program, **healthy.receiver.variables("http/protobuf"))

    # From Python 3.12 on, no thread can be started by then.
    assert len(healthy.spans) + sum(map(int, re.findall(r"(\d+) spans were not sent", result.stderr))) == 4


def test_a_pools_worker_waits_for_a_silent_backend_once_and_does_not_warn_for_each_task():
    program = f"""{GRAPH}
    import multiprocessing

    def run(_):
        return graph.run({{}}).id

    pool = multiprocessing.get_context("fork").Pool(1)
    print(pool.map(run, range(200))[0])
    pool.close()
    pool.join()
    """
    with failing("silent") as receiver:
        result = python(program, **receiver.variables("http/protobuf"))

    in_case_it_is_killed, at_exit = result.stderr.splitlines()
    assert f"`wavetrail export {result.stdout.strip()} --otlp`" in in_case_it_is_killed
    assert at_exit.startswith("400 spans were not sent")
    assert at_exit.endswith("and later ones in `wavetrail list`.")


def test_a_forked_child_that_leaves_by_os_exit_has_sent_its_async_runs():
    program = f"""{GRAPH}
    import asyncio, os, posix

    graph.run({{}})
    if child := os.fork():
        os.waitpid(child, 0)
    else:
        asyncio.run(graph.arun({{}}))
        print(os._exit is posix._exit, flush=True)
        posix._exit(0)
    """
    with backend() as healthy:
        result = python(program, **healthy.receiver.variables("http/protobuf"))

    assert (len({span.span_id for span in healthy.spans}), len(healthy.spans)) == (4, 4)
    assert result.stdout.strip() == "True"
