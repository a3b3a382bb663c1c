"""An ACP agent that does what its prompt says, including what no agent should.

    Settings(home=..., agents={"fake": {"command": fake_agent.COMMAND}})
    prompt = fake_agent.script({"run": "git log"}, {"say": "Done."})

The steps are the last line of the prompt that is a JSON list. Without one they are the contents of the
file that FAKE_AGENT_STEPS names, if it exists, and otherwise it answers "OK". For prompts that a test cannot
write, the argument `--jobs={"WORDS": STEPS}` gives the steps for any prompt that has those words.

    {"say": TEXT, "times": N, "pause": S}   message text, N times over, S seconds apart
    {"think": TEXT}                         a thought
    {"plan": [TEXT, ...]}                   a plan
    {"run": COMMAND}                        ask, then really run it
    {"write": PATH, "text": TEXT}           ask, then really write it
    {"read": PATH}                          ask, then really read it
    {"mcp": SERVER, "tool": T, "arguments": {}}   ask, then really call that stdio server
        Each of these four also takes "title", "ask": false to act unasked, and
        "refused": "end" to end the turn on a refusal, as Copilot does.
    {"ask": TOOL_CALL, "options": [KIND, ...]}    a raw permission request; says the option chosen
    {"leave_open": TOOL_CALL}               the same, but it goes on without the answer
    {"update": UPDATE}                      a raw session update
    {"tokens": N}, {"usd": X}               add to the turn's tokens and to the session's cost
    {"sleep": S}                            wait, or until the turn is cancelled
    {"wait_for": PATH}                      wait until the file exists, or the turn is cancelled
    {"tell": "prompt" | "session" | "environment"}   say what it was given, as JSON
    {"stop": REASON}                        end the turn with this stop reason
    {"error": TEXT, "code": N}              answer the prompt with a protocol error
    {"exit": CODE}                          die
    {"stderr": TEXT, "times": N}, {"garbage": TEXT}   write to stderr, or a raw line to stdout
    {"pid": PATH}                           write its process id
    {"orphan": PATH}                        leave a child in a session of its own, and write its id
    {"stubborn": true}                      from now on ignore cancel, end of input and SIGTERM
    {"flood": TEXT}                         say it without end

Arguments spoil the start: `--signed-out`, `--mute` (never answers), `--crash`, `--no-load`, `--version=V`.
"""

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

COMMAND = [sys.executable, "-I", "-S", __file__]
MODELS = ["small", "large"]
MODES = ["default", "plan", "yolo"]
OPTIONS = ["allow_always", "allow_once", "reject_always", "reject_once"]


def script(*steps):
    return json.dumps(steps)


def new_id():
    return os.urandom(16).hex()


def steps_in(prompt):
    jobs = next((each.removeprefix("--jobs=") for each in sys.argv if each.startswith("--jobs=")), "{}")
    for words, steps in json.loads(jobs).items():
        if words in prompt:
            return steps
    for line in reversed(prompt.splitlines()):
        with contextlib.suppress(ValueError):
            if isinstance(steps := json.loads(line), list):
                return steps
    file = Path(os.environ.get("FAKE_AGENT_STEPS", "/nonexistent"))
    return json.loads(file.read_text()) if file.exists() else [{"say": "OK"}]


class Refusal(Exception):
    """A JSON-RPC error: its code and its message."""


class TurnOver(Exception):
    """Carries the stop reason."""


class Agent:
    def __init__(self, flaws):
        self.flaws = flaws
        self.session = {"model": MODELS[0], "mode": MODES[0], "loaded": False}
        self.cancelled = threading.Event()
        self.answers = queue.Queue()
        self.writing = threading.Lock()
        self.is_stubborn = False
        self.cost = 0
        self.connections = {}

    def serve(self):
        for line in sys.stdin:
            message = json.loads(line)
            if "method" not in message:
                self.answers.put(message.get("result"))
            elif message["method"] == "session/cancel" and not self.is_stubborn:
                self.cancelled.set()
            elif "id" in message and "--mute" not in self.flaws:
                self.cancelled.clear()
                threading.Thread(target=self.answer, args=(message,), daemon=True).start()
        while self.is_stubborn:
            time.sleep(60)
        os._exit(0)

    def send(self, **message):
        self.print(json.dumps({"jsonrpc": "2.0", **message}))

    def print(self, line):
        with self.writing, contextlib.suppress(BrokenPipeError):
            print(line, flush=True)

    def update(self, kind, /, **fields):
        self.do_update({"update": {"sessionUpdate": kind, **fields}})

    def say(self, text, kind="agent_message_chunk"):
        self.update(kind, content={"type": "text", "text": text})

    def answer(self, request):
        try:
            handle = getattr(self, "on_" + request["method"].removeprefix("session/"))
            self.send(id=request["id"], result=handle(request["params"]))
        except Refusal as refusal:
            self.send(id=request["id"], error=dict(zip(("code", "message"), refusal.args, strict=True)))
        except Exception as error:
            self.send(id=request["id"], error={"code": -32603, "message": repr(error)})

    def on_initialize(self, _):
        about = dict(each[2:].split("=") for each in sys.argv if each.startswith("--version="))
        abilities = {"loadSession": "--no-load" not in self.flaws}
        return {"protocolVersion": 1, "agentCapabilities": abilities, "agentInfo": about}

    def on_new(self, params):
        if "--signed-out" in self.flaws:
            raise Refusal(-32000, "Authentication required")
        self.session |= {"sessionId": new_id(), **params}
        modes = {"currentModeId": MODES[0], "availableModes": [{"id": m, "name": m.title()} for m in MODES]}
        return {"sessionId": self.session["sessionId"], "modes": modes, **self.config()}

    def on_load(self, params):
        opened = self.on_new({**params, "loaded": True})
        self.say("An answer from long ago.")
        return {key: value for key, value in opened.items() if key != "sessionId"}

    def on_set_mode(self, params):
        self.session["mode"] = params["modeId"]
        return {}

    def on_set_config_option(self, params):
        if params["value"] not in MODELS:
            raise Refusal(-32602, f"Unknown model {params['value']}")
        self.session["model"] = params["value"]
        return self.config()

    def config(self):
        options = [{"value": model, "name": model.title()} for model in MODELS]
        model = {"id": "model", "name": "Model", "category": "model", "type": "select", "options": options}
        return {"configOptions": [{**model, "currentValue": self.session["model"]}]}

    def on_prompt(self, params):
        self.prompt = [block["text"] for block in params["prompt"]]
        self.tokens = 0
        reason = "end_turn"
        try:
            for step in steps_in("\n".join(self.prompt)):
                next(getattr(self, f"do_{key}") for key in step if hasattr(self, f"do_{key}"))(step)
                self.pause(0)
        except TurnOver as over:
            (reason,) = over.args
        usage = {"totalTokens": self.tokens, "inputTokens": self.tokens, "outputTokens": 0}
        return {"stopReason": reason, "usage": usage if self.tokens else None}

    def pause(self, seconds):
        if self.cancelled.wait(seconds):
            raise TurnOver("cancelled")

    def ask(self, call, kinds=OPTIONS):
        options = [{"optionId": f"the-{kind}", "name": kind, "kind": kind} for kind in kinds]
        params = {"sessionId": self.session["sessionId"], "toolCall": call, "options": options}
        self.send(id=new_id(), method="session/request_permission", params=params)
        return self.answers.get()["outcome"].get("optionId", "cancelled").removeprefix("the-")

    def use_tool(self, step, act, **call):
        identity = {"toolCallId": new_id()}
        call = {**identity, "title": step.get("title", "Use a tool"), **call}
        self.update("tool_call", status="pending", **call)
        if step.get("ask") is not False and self.ask(call) != "allow_once":
            self.update("tool_call_update", status="failed", **identity)
            if step.get("refused") == "end":
                raise TurnOver("end_turn")
            return
        try:
            status, output = "completed", act()
        except subprocess.CalledProcessError as error:
            status, output = "failed", error.output
        except OSError as error:
            status, output = "failed", str(error)
        content = [{"type": "content", "content": {"type": "text", "text": output}}]
        self.update("tool_call_update", status=status, content=content, **identity)

    def do_run(self, step):
        def run():
            streams = {"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
            return subprocess.check_output(step["run"], shell=True, text=True, **streams)

        self.use_tool(step, run, kind="execute", rawInput={"command": step["run"]})

    def do_read(self, step):
        path = Path(step["read"]).absolute()
        self.use_tool(step, path.read_text, kind="read", locations=[{"path": str(path)}])

    def do_write(self, step):
        path = Path(step["write"]).absolute()
        before = path.read_text() if path.exists() else None
        diff = {"type": "diff", "path": str(path), "oldText": before, "newText": step["text"]}

        def write():
            return f"Wrote {path.write_text(step['text'])} characters"

        self.use_tool(step, write, kind="edit", locations=[{"path": str(path)}], content=[diff])

    def do_mcp(self, step):
        server = next(each for each in self.session["mcpServers"] if each["name"] == step["mcp"])
        given = {"server": step["mcp"], "tool": step["tool"], "arguments": step.get("arguments", {})}

        def call():
            if step["mcp"] not in self.connections:
                self.connections[step["mcp"]] = McpConnection(server)
            params = {"name": given["tool"], "arguments": given["arguments"]}
            return self.connections[step["mcp"]].ask("tools/call", params)

        self.use_tool(step, call, kind="other", rawInput=given)

    def do_say(self, step):
        for _ in range(step.get("times", 1)):
            self.say(step["say"])
            self.pause(step.get("pause", 0))

    def do_flood(self, step):
        while True:
            self.say(step["flood"])
            self.pause(0)

    def do_think(self, step):
        self.say(step["think"], "agent_thought_chunk")

    def do_plan(self, step):
        entries = [{"content": text, "priority": "medium", "status": "pending"} for text in step["plan"]]
        self.update("plan", entries=entries)

    def do_ask(self, step):
        self.say(self.ask({"toolCallId": new_id(), **step["ask"]}, step.get("options", OPTIONS)))

    def do_leave_open(self, step):
        call = {"toolCallId": new_id(), **step["leave_open"]}
        threading.Thread(target=self.ask, args=(call,), daemon=True).start()

    def do_update(self, step):
        params = {"sessionId": self.session["sessionId"], "update": step["update"]}
        self.send(method="session/update", params=params)

    def do_tokens(self, step):
        self.tokens += step["tokens"]

    def do_usd(self, step):
        self.cost += step["usd"]
        self.update("usage_update", used=1, size=100, cost={"amount": self.cost, "currency": "USD"})

    def do_sleep(self, step):
        self.pause(step["sleep"])

    def do_wait_for(self, step):
        while not Path(step["wait_for"]).exists():
            self.pause(0.02)

    def do_tell(self, step):
        given = {"prompt": self.prompt, "session": self.session, "environment": dict(os.environ)}
        self.say(json.dumps(given[step["tell"]]))

    def do_stop(self, step):
        raise TurnOver(step["stop"])

    def do_error(self, step):
        raise Refusal(step.get("code", -32603), step["error"])

    def do_exit(self, step):
        os._exit(step["exit"])

    def do_stderr(self, step):
        print(step["stderr"] * step.get("times", 1), file=sys.stderr, flush=True)

    def do_garbage(self, step):
        self.print(step["garbage"])

    def do_pid(self, step):
        Path(step["pid"]).write_text(str(os.getpid()))

    def do_orphan(self, step):
        Path(step["orphan"]).write_text(str(subprocess.Popen(["sleep", "600"], start_new_session=True).pid))

    def do_stubborn(self, _):
        self.is_stubborn = True


class McpConnection:
    """A stdio server, which runs for as long as the agent does."""

    def __init__(self, server):
        environment = os.environ | {each["name"]: each["value"] for each in server["env"]}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([server["command"], *server["args"]], env=environment, **pipes)
        client = {"name": "fake", "version": "1"}
        self.ask("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        self.send(method="notifications/initialized")

    def ask(self, method, params):
        self.send(id=new_id(), method=method, params=params)
        return self.process.stdout.readline()

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)


if __name__ == "__main__":
    if "--crash" in sys.argv:
        sys.exit("The fake agent could not start.")
    agent = Agent(sys.argv[1:])
    signal.signal(signal.SIGTERM, lambda *_: agent.is_stubborn or os._exit(143))
    agent.serve()
