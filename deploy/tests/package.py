"""Builds the .deb, installs it, and runs the commands of its systemd units as their users."""

import re
import shutil
from pathlib import Path

from support import BINARY, DEPLOY, SEARCH, finds_reduces_and_exports, main, passed, run, run_json, start, until

UNITS = Path("/usr/lib/systemd/system")
STORE = Path("/var/lib/shaderfarm")


def scripts_pass_shellcheck():
    scripts = [path for path in DEPLOY.rglob("*") if path.is_file() and path.read_bytes().startswith(b"#!/bin/")]
    run("shellcheck", "--severity=warning", *scripts)
    passed(f"{len(scripts)} scripts pass shellcheck")


def installs():
    run(DEPLOY / "debian/build", BINARY, "/tmp/packages")
    (package,) = Path("/tmp/packages").iterdir()
    Path(BINARY).unlink()
    # Debian's container images leave man pages out.
    run("dpkg", "--path-include=*", "--install", package)
    version = run("shaderfarm", "--version").split()[1]
    assert f"appVersion: {version}\n" in (DEPLOY / "helm/Chart.yaml").read_text()
    assert "--duration" in run("man", "shaderfarm", "run")
    assert "shaderfarm" in run("bash", "-c", ". /usr/share/bash-completion/completions/shaderfarm; complete -p")
    passed(f"{package.name} installs, with man pages and completions")


def start_unit(name):
    """Does what systemd does for the settings that the command depends on."""
    text = (UNITS / name).read_text()
    unit = dict(re.findall(r"^(\w+)=(.*)", text, re.MULTILINE))
    user = unit["User"]
    owned = ["-o", user, "-g", user]
    run("install", "-d", *owned, "-m", unit["StateDirectoryMode"], f"/var/lib/{unit['StateDirectory']}")
    if "LoadCredential" in unit:
        credential, source = unit["LoadCredential"].split(":")
        run("install", "-D", *owned, "-m400", source, f"/run/{name}/{credential}")
    command = unit["ExecStart"].replace("%d", f"/run/{name}")
    script = f"set -a; {unit.get('Environment', ':')}; . {unit['EnvironmentFile']}; exec {command}"
    groups = unit.get("SupplementaryGroups", "").split()
    return start(name, "sh", "-c", script, user=user, group=user, extra_groups=groups, cwd="/")


def units_make_a_farm():
    assert not run("find", "/etc/systemd", "-name", "shaderfarm*"), "a unit is enabled"
    for unit in UNITS.glob("shaderfarm-*"):
        assert run("sh", "-c", f"systemd-analyze verify {unit} 2>&1") == ""
    coordinator = start_unit("shaderfarm-coordinator.service")
    until("the join token", (STORE / "join.token").exists)
    shutil.copy(STORE / "join.token", "/etc/shaderfarm/agent.token")
    agent = start_unit("shaderfarm-agent.service")
    campaign = ["campaign", "start", "--wait", *SEARCH, "--cases", "5", "--store", STORE]
    assert run_json("shaderfarm", *campaign, user="shaderfarm", group="shaderfarm")["cases"] == 5
    for service in agent, coordinator:
        service.terminate()
        assert service.wait(30) == 0
    passed("the units verify; their commands run a campaign as their own users, and stop cleanly")


def purging_keeps_the_store():
    before = sorted(STORE.rglob("*"))
    run("dpkg", "--purge", "shaderfarm")
    assert not shutil.which("shaderfarm") and not Path("/etc/shaderfarm").exists()
    assert before and sorted(STORE.rglob("*")) == before
    passed("a purge leaves the store")


main(
    scripts_pass_shellcheck,
    installs,
    lambda: finds_reduces_and_exports("shaderfarm"),
    units_make_a_farm,
    purging_keeps_the_store,
)
