"""Runs a server's background tasks for GitHub one step at a time, for the `dawnrun` fixture."""

from pydantic import SecretStr

from app.outbox import github_writes
from app.runs import event_queue
from app.runs.delivery import sender
from app.scheduler.poller import Poller
from app.store import github
from tests.support.repositories import add_remote, git
from tests.support.waiting import eventually


def pointed_at(hub, settings):
    reached = {"github_url": hub.url, "github_token": SecretStr(hub.token), "github_poll_seconds": 0.2}
    return settings.model_copy(update=reached)


def on(*names, **filters):
    return {"kind": "github", "repository": "acme/widgets", "events": names or ["issue_opened"], **filters}


def poll(dawnrun):
    return Poller(dawnrun.ctx).poll_events()


def handle_events(dawnrun):
    """Polls once, then runs every waiting event to its end."""
    poll(dawnrun)
    while True:
        event_queue.start_waiting(dawnrun.ctx)
        if not (active := [run for run in dawnrun.runs() if run.is_active]):
            return dawnrun.runs()
        dawnrun.finish(active[0])


def deliver(dawnrun, **later):
    """Lets so much time pass, then makes every attempt that is due."""
    dawnrun.clock.stay_awake(**later)

    def is_idle():
        sender.send_due(dawnrun.ctx)
        with dawnrun.ctx.db.read() as tx:
            firsts = github_writes.first_of_each_queue(tx)
        return not any(
            each.claimed_by or github_writes.is_due(each, now=dawnrun.clock.now()) for each in firsts
        )

    eventually(is_idle)


def standing(dawnrun, automation):
    with dawnrun.ctx.db.read() as tx:
        return github.state_of(tx, automation.id)


def put_on_github(checkout, repo):
    """Gives a checkout the fake repository as its origin.

    Git is redirected to a bare repository, which is returned.
    """
    bare, url = add_remote(checkout, checkout.parent / "origin.git"), f"{repo.hub.url}/{repo.name}.git"
    git(checkout, "remote", "set-url", "origin", url)
    git(checkout, "config", f"url.{bare}.insteadOf", url)
    return bare


def look_at_tasks(dawnrun):
    return Poller(dawnrun.ctx).poll_tasks()


def follow(dawnrun, run):
    """Refreshes the tasks once, as a server that has just started would, and returns the run."""
    look_at_tasks(dawnrun)
    return dawnrun.run(run)
