"""Runs the batch scripts under a real one-node Slurm, as a user who is not root."""

import os
import re
import shutil
from pathlib import Path

from support import BINARY, DEPLOY, LOGS, SEARCH, main, passed, run, run_json, start, succeeds, until

HOME = Path("/home/lab user")
LAVAPIPE = "--device lavapipe --backend vulkan"
USER = {"user": "lab", "group": "lab", "extra_groups": [], "cwd": HOME}
ENVIRONMENT = {**os.environ, "HOME": str(HOME), "AGENT_OPTIONS": LAVAPIPE}
CONFIGURATION = """
ClusterName=test
SlurmctldHost=node1
SlurmUser=root
StateSaveLocation=/tmp/slurm-state
SlurmdSpoolDir=/tmp/slurm-spool
AuthInfo=cred_expire=10
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=node1 CPUs=2 Gres=gpu:1
PartitionName=all Nodes=node1 Default=YES
"""


def start_slurm():
    shutil.copy(BINARY, "/usr/local/bin")
    run("useradd", "--create-home", "--home-dir", HOME, "lab")
    for stale in Path("/etc/slurm").glob("*.conf"):
        stale.unlink()
    Path("/etc/slurm/slurm.conf").write_text(CONFIGURATION)
    # Slurm wants a device file for each GPU. The agents use lavapipe.
    Path("/etc/slurm/gres.conf").write_text("Name=gpu File=/dev/zero\n")
    run("install", "-d", "-o", "munge", "/run/munge")
    start("munged", "munged", "--foreground", user="munge", group="munge")
    until("munge", lambda: succeeds("munge", "-n"))
    start("slurmctld", "slurmctld", "-D")
    start("slurmd", "slurmd", "-D")
    until("an idle node", lambda: run("sinfo", "-ho", "%t").strip() == "idle")


def submit(script, *arguments, options=(), **variables):
    command = ["sbatch", "--parsable", f"--output={LOGS}/job-%j", *options, DEPLOY / "slurm" / script, *arguments]
    return run(*command, env=ENVIRONMENT | variables, **USER).strip()


def log(job):
    path = LOGS / f"job-{job}"
    return path.read_text() if path.exists() else ""


def field(job, name):
    return re.search(rf"\b{name}=(\S+)", run("scontrol", "show", "job", job))[1]


def outcome(job):
    until(f"job {job} to end", lambda: field(job, "JobState") not in ("PENDING", "RUNNING", "COMPLETING"), 900)
    return field(job, "JobState")


def campaigns(store):
    return run_json("shaderfarm", "campaign", "list", "--store", store, **USER)


def near_time_limit(job):
    run("scancel", "--batch", "--signal=USR1", job)


def one_job_runs_a_campaign():
    assert outcome(submit("campaign.sbatch", "my farm", *SEARCH, "--cases", "100")) == "COMPLETED"
    (campaign,) = campaigns("my farm/store")
    assert (campaign["state"], campaign["cases"]) == ("finished", 100), campaign
    findings = run_json("shaderfarm", "findings", "list", "--store", "my farm/store", **USER)
    assert findings, "this needs Debian 12's lavapipe, Mesa 22.3"
    for finding in findings:
        assert (HOME / "my farm/findings" / finding["id"] / "report.md").exists(), finding
    passed(f"one job runs 100 programs over TLS, and exports all {len(findings)} findings")


def the_time_limit_stops_the_campaign():
    job = submit("campaign.sbatch", "endless", "--family", "scalar")
    until("the agent", lambda: "Joined" in log(job))
    near_time_limit(job)
    assert outcome(job) == "COMPLETED"
    assert [campaign["state"] for campaign in campaigns("endless/store")] == ["stopped"]
    passed("near the time limit, the job stops its campaign and ends cleanly")


def the_next_job_carries_on():
    job = submit("campaign.sbatch", "my farm", "--family", "barrier", "--cases", "3", options=["--gres=none"])
    assert outcome(job) == "COMPLETED"
    seeds = sorted(campaign["first_seed"] for campaign in campaigns("my farm/store"))
    assert seeds[0] == 0 and seeds[1] >= 100, seeds
    passed("the next job in that folder carries on with new seeds")


def mistakes_fail_the_job():
    for arguments, variables, message in [
        (["--cases", "1"], {}, "give a folder"),
        (["typo", "--cases", "many"], {}, "invalid value 'many'"),
        (["absent", "--cases", "1"], {"AGENT_OPTIONS": "--device absent"}, "no device matches"),
    ]:
        job = submit("campaign.sbatch", *arguments, **variables)
        assert outcome(job) == "FAILED" and message in log(job), log(job)
    passed("a wrong option or a missing device fails the job at once, with the cause")


def agent_jobs_serve_a_standing_coordinator():
    start("coordinator", "shaderfarm", "coordinator", "--store", "standing", "--listen", "node1:7878", "--tls", **USER)
    until("the join token", (HOME / "standing/join.token").exists)
    join = ["--coordinator", "https://node1:7878", "--token-file", "standing/join.token", *LAVAPIPE.split()]
    job = submit("agent.sbatch", *join, options=["--array=1"])
    until("the agent", lambda: "Joined" in log(job))
    near_time_limit(job)
    until("the job to be requeued", lambda: field(job, "Restarts") == "1")
    until("the agent to come back", lambda: log(job).count("Joined") == 2)
    campaign = ["campaign", "start", "--wait", *SEARCH, "--cases", "5", "--store", "standing"]
    assert run_json("shaderfarm", *campaign, **USER)["cases"] == 5
    run("scancel", job)
    assert (outcome(job), field(job, "ExitCode")) == ("CANCELLED", "0:0")
    passed("an agent job requeues itself at the time limit, works, and ends cleanly when cancelled")


main(
    start_slurm,
    one_job_runs_a_campaign,
    the_next_job_carries_on,
    the_time_limit_stops_the_campaign,
    mistakes_fail_the_job,
    agent_jobs_serve_a_standing_coordinator,
)
