"""The standard library is patched only while a plain workflow is running."""

import asyncio
import gc
from concurrent.futures import Future, ThreadPoolExecutor
from functools import wraps

import pytest

from wavetrail import load, node, workflow

step = node(lambda s: None, name="step")


def methods():
    return ThreadPoolExecutor.submit, Future.result, asyncio.BaseEventLoop.create_task


@pytest.fixture(autouse=True)
def originals():
    gc.collect()  # An earlier test may have left a workflow unfinished.
    found = methods()
    assert not any("wavetrail" in method.__code__.co_filename for method in found)
    return found


def fan_out(s):
    with ThreadPoolExecutor(1) as pool:
        list(pool.map(step, [s, s]))
    step(s)


def assert_forks_are_followed():
    workflow(fan_out)({})
    assert load("last").path == [(1, "step"), (1, "step"), (2, "step")]


def wrapped(original, calls):
    @wraps(original)
    def wrapper(*args, **kwargs):
        calls.append(args)
        return original(*args, **kwargs)

    return wrapper


def test_the_originals_are_back_after_each_workflow(originals):
    for _ in range(2):
        assert_forks_are_followed()
        assert methods() == originals


def test_the_originals_are_back_after_a_failure(originals):
    with pytest.raises(KeyError):
        workflow(lambda s: s["absent"])({})
    assert methods() == originals


def test_a_workflow_that_ends_leaves_the_patches_to_one_that_goes_on(originals):
    @workflow
    def slow(s):
        yield
        fan_out(s)

    next(running := slow({}))
    workflow(step)({})
    assert not set(methods()) & set(originals)
    assert list(running) == []
    assert methods() == originals


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_an_abandoned_workflow_leaves_no_patch(originals):
    next(workflow(lambda s: (yield))({}))
    workflow(lambda s: asyncio.sleep(0))({})
    gc.collect()
    assert methods() == originals


def test_a_loop_with_an_inherited_create_task_of_its_own_gets_it_back(originals):
    class Base(asyncio.SelectorEventLoop):
        create_task = originals[2]

    class Loop(Base): ...

    @node
    async def work(s): ...

    @workflow
    async def main(s):
        await asyncio.gather(work(s), work(s))

    with asyncio.Runner(loop_factory=Loop) as runner:
        runner.run(main({}))
    assert load("last").path == [(1, "work"), (1, "work")]
    assert "create_task" not in vars(Loop)


def test_a_patch_that_was_put_on_top_is_kept_and_ours_goes_once_it_has_gone(originals):
    calls = []

    with pytest.MonkeyPatch.context() as other:
        workflow(lambda: other.setattr(ThreadPoolExecutor, "submit", wrapped(ThreadPoolExecutor.submit, calls)))()
        theirs = ThreadPoolExecutor.submit
        assert_forks_are_followed()
        assert (ThreadPoolExecutor.submit, len(calls)) == (theirs, 2)

    assert_forks_are_followed()
    assert methods() == originals


def test_forks_are_still_followed_after_an_earlier_patch_took_ours_away_with_it(originals):
    with pytest.MonkeyPatch.context() as other:
        other.setattr(ThreadPoolExecutor, "submit", wrapped(ThreadPoolExecutor.submit, []))
        workflow(lambda: other.undo())()

    assert_forks_are_followed()
    assert methods() == originals
