"""Simulated users. They record what the server acknowledged, and their scripts log each start."""

import time
from itertools import count

import httpx

from tests.support import fake_agent

EVERY_MINUTE = {"kind": "cron", "expression": "* * * * *", "zone": "UTC"}
SCHEDULED_AT_ONCE = 4
RESULT = "result-$DAWNRUN_RUN_ID.txt"
# What a kill is aimed at. The last three are requests, with their routes.
ROUTES = {"Check Again": "check", "Apply": "apply", "Keep": "keep"}
STEPS = ("setup", "a check", *ROUTES)
STEP_SECONDS = 0.3
# After half a setup the check finds no rule to break, and so passes any change.
SETUP = "mkdir -p node_modules; {pause}; echo wrong > node_modules/rule"
CHECK = "{pause}; ! grep -qsf node_modules/rule result-*"
REFUSALS = ("no change", "still at work", "no check command")

SCRIPTS = {
    "quick": "echo done",
    "talkative": "for i in $(seq 20); do echo line $i; sleep 0.02; done",
    "leaves children": "setsid sleep 600 & (sleep 600 &); sleep 0.3",
    "stubborn": "trap '' TERM; setsid sleep 600 & sleep 0.5",
    "changes a worktree": f"echo $DAWNRUN_RUN_ID > {RESULT}",
    "resumes": "echo done",
    "resumes in a worktree": f"echo $DAWNRUN_RUN_ID > {RESULT}",
    "reads a worktree": "cat README.md",
    "passes a worktree's check": f"echo $DAWNRUN_RUN_ID > {RESULT}",
    "fails a worktree's check": f"echo wrong > {RESULT}",
}


def is_idle(run):
    return run["finished_at"] and not run["follow_up"]


class Load:
    def __init__(self, repo, signals):
        self.repo, self.signals, self.ledger = repo, signals, signals / "ledger"
        self.ledger.touch()
        self._numbers = count()
        # As the server last acknowledged them, by id.
        self.automations, self.runs = {}, {}
        self.first_slots = {}
        # The runs on which each action of review was asked for, and those for which it was acknowledged.
        self.asked = {route: set() for route in (*ROUTES.values(), "discard")}
        self.done = {route: set() for route in self.asked}
        # The requests that a kill left unanswered, and how long each kind last took.
        self.cut_off, self.seconds = [], {}
        self.faults = []
        self.acknowledged = 0

    def keep_busy(self, api, random):
        """Return when the server has gone."""
        actions = {self.create: 1, self.edit: 3, self.run_now: 3, self.stop: 1, self.review: 3}
        try:
            self.top_up_schedules(api, random)
            while True:
                random.choices(list(actions), list(actions.values()))[0](api, random)
        except httpx.TransportError:
            return

    def begin(self, step, api, random, users):
        """Gets a step under way. Returns a way to ask whether it still is, and about how long it lasts."""
        self.top_up_schedules(api, random)
        # A wrong change is the one that could become Checked by mistake.
        is_wrong = step not in ("Apply", "Keep") and random.random() < 0.7
        kind = f"{'fails' if is_wrong else 'passes'} a worktree's check"
        run = self._note(self.runs, api.start(self.create(api, random, kind)))
        if step in ROUTES:
            api.finish(run)
        if step in ("Apply", "Keep"):
            request = users.submit(self.act, api, ROUTES[step], run["id"])
            return lambda: not request.result(), self.seconds.get(ROUTES[step], STEP_SECONDS)
        sign = self.signals / f"{'setup' if step == 'setup' else 'check'}-{run['id']}"
        if step == "Check Again":
            sign.unlink(missing_ok=True)
            self.act(api, "check", run["id"])
        # Unlike `eventually`, this never looks so seldom that the step is over.
        while not sign.exists():
            time.sleep(0.01)
        self.cut_off.append(("check", run["id"]))
        return lambda: "ended" not in sign.read_text(), STEP_SECONDS

    def act(self, api, route, run_id):
        """Returns whether the server answered."""
        self.asked[route].add(run_id)
        began = time.monotonic()
        try:
            response = api.post(f"/runs/{run_id}/{route}")
        except httpx.TransportError:
            self.cut_off.append((route, run_id))
            return False
        if response.is_success:
            self.done[route].add(run_id)
            self.seconds[route] = time.monotonic() - began
            self.acknowledged += 1
        elif not any(words in response.text for words in REFUSALS):
            self.faults.append(f"{route} of run {run_id} got {response.status_code}: {response.text}")
        return True

    def try_again(self, api):
        """Does what the user would after a kill, which is to ask once more."""
        for route, run_id in self.cut_off:
            api.finish({"id": run_id})
            self.act(api, route, run_id)
        for run_id in list(self.done["check"]):
            api.finish({"id": run_id})
            if api.read(f"/runs/{run_id}/turns")["items"][-1]["reason"] == "interrupted":
                self.act(api, "check", run_id)

    def top_up_schedules(self, api, random):
        """Three interrupted runs in a row pause an automation, so new ones take their place."""
        enabled = sum(each["enabled"] for each in api.read("/automations", limit=10_000)["items"])
        for _ in range(SCHEDULED_AT_ONCE - enabled):
            created = self.create(api, random, trigger=EVERY_MINUTE, enabled=True)
            self.first_slots[created["id"]] = created["next_run_at"]

    def create(self, api, random, kind=None, **fields):
        kind = kind or random.choice(list(SCRIPTS))
        if kind.endswith("check"):
            fields |= {
                "setup_command": self._signed(SETUP, "setup"),
                "check_command": self._signed(CHECK, "check"),
            }
        if "worktree" in kind:
            fields |= {"workspace": str(self.repo), "isolation": "worktree"}
        script = f"echo $DAWNRUN_RUN_ID >> {self.ledger}\n{SCRIPTS[kind]}"
        if kind.startswith("resumes"):
            fields |= {"agent": "fake"}
            script = fake_agent.script({"run": script}, {"sleep": 1}, {"say": "Done."})
        # Processes are found and ended differently in the sandbox and outside it.
        fields |= random.choice(
            [{"permission": "auto", "allowed_paths": [str(self.signals)]}, {"permission": "full"}]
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

    def review(self, api, random):
        if in_worktrees := [run for run in api.read("/runs", limit=20)["items"] if run["base_commit"]]:
            self.act(api, random.choice([*self.asked, "discard"]), random.choice(in_worktrees)["id"])

    def _signed(self, command, name):
        """Gives the command a pause, and a file that shows how far that is."""
        sign = f"{self.signals}/{name}-$DAWNRUN_RUN_ID"
        return command.format(pause=f": > {sign}; sleep {STEP_SECONDS}; echo ended > {sign}")

    def _name(self):
        return f"Automation {next(self._numbers)}"

    def _note(self, known, answer):
        known[answer["id"]] = answer
        self.acknowledged += 1
        return answer
