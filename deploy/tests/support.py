"""What the tests of deploy/ share. Each runs in the sandbox, which cleans up after it."""

import json
import subprocess
import sys
import time
from pathlib import Path

BINARY = "/test/shaderfarm"
DEPLOY = Path("/test/deploy")
LOGS = Path("/tmp/logs")
# Debian 12's lavapipe has bugs that these programs meet within seconds.
SEARCH = ["--family", "barrier", "--seed", "0"]


def run(*command, status=0, **options):
    """Checks the exit status, and returns stdout."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == status, f"{command} exited with {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def refusal(*command, **options):
    """Returns the stderr of a command that has to fail."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode, f"{command} succeeded\n{done.stdout}"
    return done.stderr


def run_json(*command, **options):
    return json.loads(run(*command, "--json", **options))


def start(name, *command, **options):
    with open(LOGS / name, "a") as log:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options)


def succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


def until(what, attempt, seconds=180):
    """Returns the first true value of attempt()."""
    deadline = time.monotonic() + seconds
    while not (value := attempt()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.5)
    return value


def passed(behaviour):
    print("ok:", behaviour)


def finds_reduces_and_exports(program):
    lavapipe = ["--device", "lavapipe", "--backend", "vulkan"]
    found = run_json(program, "run", *SEARCH, "--cases", "100", *lavapipe)["findings"]
    reduced = [finding for finding in found if finding["statements"] and finding["kind"] == "wrong-result"]
    assert reduced, f"nothing was found and reduced; this needs Debian 12's lavapipe, Mesa 22.3: {found}"
    run(program, "export", reduced[0]["id"], "--out", "/tmp/export")
    assert Path("/tmp/export/report.md").read_text()
    verdicts = run_json(program, "amber", "/tmp/export/repro.amber", *lavapipe, status=1)
    assert [verdict["verdict"] for verdict in verdicts] == ["fail"], verdicts
    passed(f"finds a bug, reduces it to {reduced[0]['statements']} statements, and exports a script that shows it")


def main(*steps):
    LOGS.mkdir()
    LOGS.chmod(0o1777)
    try:
        for step in steps:
            step()
    except Exception:
        for log in sorted(LOGS.iterdir()):
            print(f"-- {log.name}", *log.read_text().splitlines()[-20:], sep="\n", file=sys.stderr)
        raise
