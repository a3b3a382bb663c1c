"""Simulated users. They record what the server acknowledged, and their scripts log each start."""

from itertools import count

import httpx

from tests.support import fake_agent

EVERY_MINUTE = {"kind": "cron", "expression": "* * * * *", "zone": "UTC"}
SCHEDULED_AT_ONCE = 4
RESULT = "result.txt"

SCRIPTS = {
    "quick": "echo done",
    "talkative": "for i in $(seq 20); do echo line $i; sleep 0.02; done",
    "leaves children": "setsid sleep 600 & (sleep 600 &); sleep 0.3",
    "stubborn": "trap '' TERM; setsid sleep 600 & sleep 0.5",
    "changes a worktree": f"echo $DAWNRUN_RUN_ID > {RESULT}",
    "resumes": "echo done",
    "resumes in a worktree": f"echo $DAWNRUN_RUN_ID > {RESULT}",
    "reads a worktree": "cat README.md",
}


class Load:
    def __init__(self, repo, ledger):
        self.repo, self.ledger = repo, ledger
        self._numbers = count()
        # As the server last acknowledged them, by id.
        self.automations, self.runs = {}, {}
        self.first_slots = {}
        self.discarded = set()
        self.acknowledged = 0

    def keep_busy(self, api, random):
        """Return when the server has gone."""
        actions = {self.create: 1, self.edit: 3, self.run_now: 3, self.stop: 1, self.discard: 2}
        try:
            self.top_up_schedules(api, random)
            while True:
                random.choices(list(actions), list(actions.values()))[0](api, random)
        except httpx.TransportError:
            return

    def top_up_schedules(self, api, random):
        """Three interrupted runs in a row pause an automation, so new ones take their place."""
        enabled = sum(each["enabled"] for each in api.read("/automations", limit=10_000)["items"])
        for _ in range(SCHEDULED_AT_ONCE - enabled):
            created = self.create(api, random, trigger=EVERY_MINUTE, enabled=True)
            self.first_slots[created["id"]] = created["next_run_at"]

    def create(self, api, random, **fields):
        kind = random.choice(list(SCRIPTS))
        if "worktree" in kind:
            fields |= {"workspace": str(self.repo), "isolation": "worktree"}
        script = f"echo $DAWNRUN_RUN_ID >> {self.ledger}\n{SCRIPTS[kind]}"
        if kind.startswith("resumes"):
            fields |= {"agent": "fake"}
            script = fake_agent.script({"run": script}, {"sleep": 1}, {"say": "Done."})
        # Processes are found and ended differently in the sandbox and outside it.
        fields |= random.choice(
            [{"permission": "auto", "allowed_paths": [str(self.ledger.parent)]}, {"permission": "full"}]
        )
        return self._note(self.automations, api.create(script, name=self._name(), **fields))

    def edit(self, api, random):
        if self.automations:
            chosen = random.choice([*self.automations, *self.first_slots])
            response = api.patch(f"/automations/{chosen}", json={"name": self._name()})
            # A pause after failures is an edit too, and may come between.
            if response.status_code != 409:
                self._note(self.automations, response.raise_for_status().json())

    def run_now(self, api, random):
        # A long queue would turn every slot into an overlap.
        if self.automations and len(api.read("/runs", status="pending")["items"]) < 2:
            self._note(self.runs, api.start(random.choice(list(self.automations.values()))))

    def stop(self, api, random):
        if latest := api.read("/runs", limit=8)["items"]:
            response = api.post(f"/runs/{random.choice(latest)['id']}/stop")
            self._note(self.runs, response.raise_for_status().json())

    def discard(self, api, random):
        if in_worktrees := [run for run in api.read("/runs", limit=20)["items"] if run["base_commit"]]:
            run_id = random.choice(in_worktrees)["id"]
            response = api.post(f"/runs/{run_id}/discard")
            if response.status_code != 409:
                response.raise_for_status()
                self.discarded.add(run_id)

    def _name(self):
        return f"Automation {next(self._numbers)}"

    def _note(self, known, answer):
        known[answer["id"]] = answer
        self.acknowledged += 1
        return answer
