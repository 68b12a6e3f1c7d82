"""`wavetrail run` in real processes. Wherever it can be, a program is compared with itself under `python`."""

import json
import os
import shlex
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.support.servers import environment
from wavetrail import load, runs
from wavetrail.insight.usage_text import dollars

WAVETRAIL = [str(Path(sys.executable).with_name("wavetrail")), "run"]
GRAPHS = """
from wavetrail import END, Graph

def healthy(name="healthy", node=lambda s: {"x": 1}, **options):
    return Graph(name).add_node("only", node).run({}, **options).id

def stalled():
    graph = Graph("stuck").add_node("again", lambda s: {"ok": False})
    graph.add_edge("again", "again", cond=lambda s: not s["ok"])
    return graph.add_edge("again", END, cond=lambda s: s["ok"]).set_loop("again").run({}).id
"""


def write(name, program):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(program))


def start(*command, stdin="", **variables):
    env = environment(PYTHONUTF8=1, **variables)
    return subprocess.run(command, input=stdin, env=env, capture_output=True, encoding="utf-8")


def launch(program, *options, **variables):
    write("graphs.py", GRAPHS)
    write("app.py", "from graphs import *\n" + textwrap.dedent(program))
    result = start(*WAVETRAIL, *options, "app.py", **variables)
    assert result.returncode == 0, result.stderr
    return result


def same_as_python(*words, **options):
    plain, watched = start(sys.executable, *words, **options), start(*WAVETRAIL, *words, **options)
    assert (watched.returncode, watched.stdout) == (plain.returncode, plain.stdout)
    assert watched.stderr.partition("\nWavetrail saw ")[:2] == (plain.stderr, "\nWavetrail saw ")
    return watched


@pytest.mark.parametrize("program", [["pkg/app.py"], ["-m", "pkg.app"], ["pkg"]])
def test_a_program_sees_what_it_would_under_python(program):
    for name in ("pkg/app.py", "pkg/__main__.py"):
        write(
            name,
            """
            import pickle, sys
            class Point: pass
            print(sys.argv, sys.path, __name__, __file__, __package__, sorted(globals()), input())
            print(type(pickle.loads(pickle.dumps(Point()))), sys._getframe().f_back is None)
            print("a complaint", file=sys.stderr)
            """,
        )

    watched = same_as_python(*program, "--help", "-m", "--store", "x", "--", "", "a b", stdin="typed\n")

    assert "'--help', '-m', '--store', 'x', '--', '', 'a b']" in watched.stdout


@pytest.mark.parametrize(
    ("program", "code"),
    [("raise SystemExit(7)", 7), ("raise SystemExit('why')", 1), ("def f(): 1 / 0\nf()", 1), ("def (", 1), (None, 2)],
)
def test_a_program_ends_as_it_would_under_python(program, code):
    if program:
        write("app.py", program)

    assert same_as_python("app.py").returncode == code


def test_ctrl_c_reaches_the_program_once_and_its_run_is_listed():
    write("graphs.py", GRAPHS)
    write("app.py", "import graphs, time\ngraphs.healthy(node=lambda s: print(flush=True) or time.sleep(60))")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen([*WAVETRAIL, "app.py"], preexec_fn=as_in_a_terminal, **pipes) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        errors = process.stderr.read()

    assert process.returncode == -signal.SIGINT
    assert errors.count("KeyboardInterrupt") == 1
    assert f"{runs()[0].id}  ✗ cancelled" in errors


def test_the_environments_own_sitecustomize_still_runs():
    write("site/sitecustomize.py", "MARK = 'theirs'")
    write("app.py", "import sys; print(sys.modules['sitecustomize'].MARK, sys.path)")

    assert same_as_python("app.py", PYTHONPATH=Path("site").absolute()).stdout.startswith("theirs")


def test_a_child_python_without_wavetrail_is_left_alone():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    write("app.py", "import subprocess; subprocess.run(['bare/bin/python', '-c', 'import sys; print(sys.path)'])")

    assert "bare" in same_as_python("app.py").stdout


def test_nothing_heavy_is_imported_for_a_program_that_runs_no_workflow():
    write("workflows.py", "")  # The program's own, and not LlamaIndex's.
    write("app.py", "import sys, workflows; print(*{name.partition('.')[0] for name in sys.modules})")

    result = start(*WAVETRAIL, "app.py")

    assert not {"langgraph", "opentelemetry", "pydantic", "click", "rich"} & set(result.stdout.split())
    assert result.stderr.startswith("\nWavetrail saw no workflow run.")


def test_a_framework_that_its_adapter_does_not_fit_still_imports():
    write("autogen_agentchat/__init__.py", "")
    write("autogen_agentchat/teams.py", "")

    result = launch("import autogen_agentchat.teams; print('went on')")

    assert result.stdout == "went on\n"
    assert result.stderr.count("The autogen adapter cannot start") == 1


def test_only_this_programs_runs_are_listed_with_findings_and_a_command_that_works(tmp_path):
    earlier = launch("print(healthy())").stdout.strip()
    (tmp_path / "temporary").mkdir()

    result = launch("print(stalled(), healthy('\\x1b[2J'))", TMPDIR=tmp_path / "temporary")

    stuck, fine = result.stdout.split()
    assert f"{stuck}  ■ stopped    stuck" in result.stderr
    assert f"{fine}  ✓ completed  \\x1b[2J" in result.stderr
    assert "stalled_loop" in result.stderr
    assert f"wavetrail show {stuck}  #" in result.stderr
    assert earlier not in result.stderr
    assert os.listdir("temporary") == []


@pytest.mark.parametrize("options", [[], ["--store", "my runs"]])
def test_the_suggested_command_finds_a_run_that_was_stored_elsewhere(options):
    result = launch("import os; os.makedirs('sub'); os.chdir('sub'); print(healthy())", *options)

    [line] = [line for line in result.stderr.splitlines() if "wavetrail show" in line]
    shown = start(WAVETRAIL[0], *shlex.split(line, comments=True)[1:], "--json")
    assert json.loads(shown.stdout)["id"] == result.stdout.strip()
    assert Path("my runs" if options else "sub/.wavetrail").is_dir()


def test_among_many_runs_the_one_with_a_finding_is_shown():
    result = launch("[healthy() for _ in range(10)]; print(stalled()); [healthy() for _ in range(199)]")

    assert "Wavetrail saw 210 runs" in result.stderr
    assert f"wavetrail show {result.stdout.strip()}" in result.stderr
    assert "190 more, none of them" in result.stderr
    assert "10 earlier" in result.stderr


@pytest.mark.parametrize("store", ["off", "memory"])
def test_no_command_is_suggested_for_a_run_that_is_gone(store):
    errors = launch("stalled()", "--store", store).stderr

    assert "1 not kept" in errors
    assert "wavetrail show" not in errors


def test_a_wrong_store_is_refused_before_the_program_starts():
    write("app.py", "print('started')")

    result = start(*WAVETRAIL, "--store", "ftp://x", "app.py")

    assert (result.returncode, result.stdout) == (1, "")
    assert "no store for ftp://" in result.stderr


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_runs_in_child_processes_and_exit_handlers_are_listed_once(method):
    result = launch(f"""
        import atexit, multiprocessing

        def work(name):
            return healthy(name)

        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                print(*pool.map(work, "ab"))
            atexit.register(lambda: print(healthy()))
    """)

    assert result.stderr.count("Wavetrail saw") == 1
    assert [result.stderr.count(f"{run_id}  ✓") for run_id in result.stdout.split()] == [1, 1, 1]


TRACED = """
    from opentelemetry import trace
    tracer = trace.get_tracer("app")

    @tracer.start_as_current_span("lookup")
    def node(state):
        return {"x": 1}
"""


def test_the_report_has_each_runs_cost_and_message_and_the_sum():
    result = launch("from wavetrail.examples.demo import demo_chat\ndemo_chat()")

    costs = [run.usage.cost for run in runs()]
    assert f"Wavetrail saw 3 runs  {dollars(sum(costs))} in all" in result.stderr
    assert all(f", {dollars(cost)}\n" in result.stderr for cost in costs)
    assert "I ordered a tent" in result.stderr


def test_the_programs_own_spans_are_recorded_without_a_provider():
    result = launch(TRACED + "    with tracer.start_as_current_span('request'): print(healthy(node=node))")

    run = load(result.stdout.strip())
    assert [span.name for span in run.steps[0].spans] == ["lookup"]
    assert run.snapshot.parent_span_id is not None


@pytest.mark.parametrize("before", ["pass", "healthy(node=node)"])
def test_a_program_that_sets_its_own_provider_gets_the_spans_however_late(before):
    result = launch(f"""{TRACED}
    from opentelemetry.sdk.trace import TracerProvider, export
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    {before}
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(export.SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    healthy(node=node)
    print([span.name for span in exporter.get_finished_spans()])
    """)

    assert result.stdout == "['lookup', 'only', 'invoke_workflow healthy']\n"
