"""Does by hand, for the `dawnrun` fixture, what a server's chores do about GitHub."""

from app.automations import events
from app.store import github
from tests.support.repositories import add_remote, git


def on(*names, **filters):
    return {"kind": "github", "repository": "acme/widgets", "events": names or ["issue_opened"], **filters}


def poll(dawnrun):
    return events.Poller(dawnrun.ctx).tick()


def handle_events(dawnrun):
    """Poll once, then run every waiting event to its end."""
    poll(dawnrun)
    while True:
        events.start_waiting(dawnrun.ctx)
        if not (active := [run for run in dawnrun.runs() if run.is_active]):
            return dawnrun.runs()
        dawnrun.finish(active[0])


def standing(dawnrun, automation):
    with dawnrun.ctx.db.read() as tx:
        return github.standing_of(tx, automation.id)


def put_on_github(checkout, repo):
    """Give a checkout the fake repository as its origin. Git is sent to a bare one, which is returned."""
    bare, url = add_remote(checkout, checkout.parent / "origin.git"), f"{repo.hub.url}/{repo.name}.git"
    git(checkout, "remote", "set-url", "origin", url)
    git(checkout, "config", f"url.{bare}.insteadOf", url)
    return bare
