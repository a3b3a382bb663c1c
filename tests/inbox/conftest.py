import pytest

from app.inbox import overview, triage, unread
from app.store.tables import Finding
from tests.support.findings import reporting


class Desk:
    """One automation that reports what it is told to, and the Inbox as its user sees it."""

    def __init__(self, dawnrun):
        self.dawnrun, self.ctx = dawnrun, dawnrun.ctx
        self.automation = dawnrun.create(name="Audit")

    def report(self, *lines, **how):
        self.dawnrun.edit(self.automation, prompt=reporting(*lines, **how))
        return self.dawnrun.run_now(self.automation)

    def finding(self, key):
        (finding,) = self.dawnrun.all(Finding, Finding.key == key)
        return finding

    def act(self, action, *keys, **how):
        items = [f"finding:{self.finding(key).id}" for key in keys]
        return triage.act(self.ctx, triage.Action(action), items, **how)

    def rows(self):
        now = self.ctx.clock.now()
        with self.ctx.db.read() as tx:
            sections = [
                unread.part_of(tx, section, slice(50), now=now).groups for section in overview.FOLDED_SECTIONS
            ]
            return [row for groups in sections for row in overview.rows(tx, groups)]

    def inbox(self):
        return [(row.group.section, row.source.name, row.group.count) for row in self.rows()]

    def badge(self):
        with self.ctx.db.read() as tx:
            return unread.count(tx, now=self.ctx.clock.now())


@pytest.fixture
def desk(dawnrun):
    return Desk(dawnrun)
