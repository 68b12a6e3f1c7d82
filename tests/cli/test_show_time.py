from tests.support.faulty_runs import span, two_branches
from tests.support.snapshots import document, keep, shape, step


def shown(wavetrail, folder, graph, steps, *options):
    return wavetrail("show", keep(folder, document(graph, steps)), "--time", *options).stdout


def test_each_node_has_its_time_share_waits_and_tokens(wavetrail, tmp_path):
    output = shown(wavetrail, tmp_path, *two_branches(spans=[span("chat", (1100, 1800), (1200, 80))]))
    row = next(line for line in output.splitlines() if line.startswith("summarise"))
    assert " ".join(row.split()).startswith("summarise 1 800 ms 42% 900 ms 1,200 → 80 unknown ──")
    assert "summarise waited 900 ms for crawl  #3" in output


def test_only_the_slowest_of_many_nodes_are_shown_and_names_stay_text(wavetrail, tmp_path):
    names = [f"\x1b[31m{number}" for number in range(40)]
    run = shape(" ".join(names)), [step(name, 1, (0, at + 1)) for at, name in enumerate(names)]
    output = shown(wavetrail, tmp_path, *run)
    assert ("\\x1b[31m39" in output, "\x1b" in output, "10 quicker nodes" in output) == (True, False, True)
    assert "quicker" not in shown(wavetrail, tmp_path, *run, "--full")


def test_a_run_with_no_steps_says_so(wavetrail, tmp_path):
    assert "No step of this run has a time" in shown(wavetrail, tmp_path, shape("a"), [])
