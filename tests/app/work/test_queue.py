from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import select

from wavewatch.app.work import queue
from wavewatch.app.work.queue import Task, claim, release, renew
from wavewatch.app.work.tables import work

TASKS = [Task("task", lambda *_: None, lease_s=10)]


def schedule(context, key="key", in_s=0, task="task"):
    with context.database.write() as db:
        queue.schedule(db, task, key, context.now() + in_s)


def keys(context, most=10, **options):
    return [lease.key for lease in claim(context, TASKS, most, **options)]


def rows(context):
    with context.database.read() as db:
        return db.execute(select(work)).all()


def test_the_oldest_due_work_of_the_named_tasks_comes_first(context, clock):
    for key, in_s in {"later": 5, "new": -1, "oldest": -3, "old": -2}.items():
        schedule(context, key, in_s)
    schedule(context, "foreign", -9, task="another")
    assert keys(context, 2) == ["oldest", "old"]
    assert keys(context) == ["new"]
    clock.now += 5
    assert keys(context) == ["later"]


def test_scheduling_only_ever_brings_work_forward_and_ensure_leaves_it(context, clock):
    for in_s in (9, 3, 7):
        schedule(context, in_s=in_s)
    with context.database.write() as db:
        queue.ensure(db, "task", ["key"], clock.now)
    assert [row.due_at for row in rows(context)] == [clock.now + 3]


def test_it_says_how_long_until_each_task_can_be_claimed(context, clock):
    schedule(context, "now")
    schedule(context, "later", 9, task="other")
    schedule(context, "soon", 7, task="other")
    assert queue.waits_s(context) == {"task": 0, "other": 7}
    claim(context, [Task("task", None, lease_s=20)], 1)
    assert queue.waits_s(context) == {"task": 20, "other": 7}
    clock.now -= 1000
    assert queue.waits_s(context) == {"task": 0, "other": 0}


def test_work_is_undone_with_the_transaction_that_caused_it(context):
    with context.database.write() as db:
        queue.schedule(db, "task", "key", 0)
        db.rollback()
    assert rows(context) == []


def test_work_that_is_asked_for_while_it_runs_runs_once_more(context):
    schedule(context)
    for again_at in (None, context.now() + 1000):
        (lease,) = claim(context, TASKS, 1)
        schedule(context)
        assert keys(context) == []
        release(context, lease, again_at)
    (lease,) = claim(context, TASKS, 1)
    release(context, lease, None)
    assert rows(context) == []


def test_a_lease_runs_out_unless_it_is_renewed(context, clock):
    schedule(context)
    (lease,) = claim(context, TASKS, 1)
    clock.now += 9
    renew(context, lease, 10)
    clock.now += 9
    assert keys(context) == []
    clock.now += 1
    assert keys(context, running=[lease.id]) == []
    assert keys(context) == ["key"]


def test_a_former_holder_changes_nothing(context, clock):
    schedule(context)
    (former,) = claim(context, TASKS, 1)
    clock.now += 10
    assert keys(context) == ["key"]
    before = rows(context)
    renew(context, former, 1000)
    release(context, former, clock.now + 1000, failed=True)
    release(context, former, None)
    assert rows(context) == before


def test_overdue_counts_from_when_the_work_was_free(context, clock):
    schedule(context)
    for wait_s in (5, 10 + 5):  # and the second time, after a lease that ran out
        clock.now += wait_s - 1
        assert keys(context, overdue_s=5) == []
        clock.now += 1
        assert keys(context, overdue_s=5) == ["key"]


def test_rivals_never_get_the_same_work(context):
    wanted = [f"{n:03}" for n in range(120)]
    with context.database.write() as db:
        queue.ensure(db, "task", wanted, 0)

    def take_all(_):
        return [key for taken in iter(lambda: keys(context, 3), []) for key in taken]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(key for taken in pool.map(take_all, range(4)) for key in taken) == wanted
