"""Installs the chart on a real API server, etcd and controller manager, and runs the pods that they make."""

import base64
import json
import os
import secrets
import signal
from pathlib import Path

from node import Pod, get
from support import BINARY, DEPLOY, LOGS, SEARCH, main, passed, refusal, run, run_json, start, succeeds, until

CHART = DEPLOY / "helm"
COORDINATOR, AGENT = "farm-coordinator-0", "farm-agent-software-0"
CONTROLLERS = "statefulset,serviceaccount,garbagecollector,pvc-protection"


def start_cluster():
    token = secrets.token_hex()
    Path("tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    run("openssl", "genrsa", "-out", "accounts.key")
    start("etcd", "etcd", "--data-dir=etcd")
    # The watch cache needs a newer etcd than conda-forge has.
    start(
        "kube-apiserver",
        *"""kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --advertise-address=127.0.0.1
        --watch-cache=false --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 --cert-dir=/tmp/certificates
        --token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-issuer=test
        --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key""".split(),
    )
    os.environ["KUBECONFIG"] = "/tmp/kubeconfig"
    server = ["--server=https://127.0.0.1:6443", "--certificate-authority=/tmp/certificates/apiserver.crt"]
    until("the API server's certificate", Path("/tmp/certificates/apiserver.crt").exists)
    run("kubectl", "config", "set-cluster", "test", *server)
    run("kubectl", "config", "set-credentials", "admin", f"--token={token}")
    run("kubectl", "config", "set-context", "test", "--cluster=test", "--user=admin", "--namespace=lab")
    run("kubectl", "config", "use-context", "test")
    until("the API server", lambda: succeeds("kubectl", "get", "--raw=/readyz"))
    options = ["--kubeconfig=/tmp/kubeconfig", "--leader-elect=false", "--secure-port=0", f"--controllers={CONTROLLERS}"]
    start("kube-controller-manager", "kube-controller-manager", *options)
    run("kubectl", "create", "namespace", "lab")
    run("kubectl", "label", "namespace", "lab", "pod-security.kubernetes.io/enforce=restricted")


def install(values):
    run("helm", "upgrade", "--install", "farm", CHART, "--values=-", input=json.dumps(values))


def pods(count):
    def all_made():
        made = {pod["metadata"]["name"]: pod["spec"] for pod in get("pods")["items"]}
        return len(made) == count and made

    return until(f"{count} pods", all_made)


def start_farm():
    coordinator = Pod(COORDINATOR)
    for probe in "startupProbe", "livenessProbe", "readinessProbe":
        until(probe, lambda: coordinator.answers(probe))
    return coordinator, Pod(AGENT)


def remote(token_file):
    return ["--coordinator", "https://localhost:7878", "--token-file", token_file]


def mistakes_are_refused():
    run("helm", "lint", "--strict", CHART)
    assert "replica" in refusal("helm", "template", CHART, "--set=pools.amd.replica=2")
    assert "shorten" in refusal("helm", "template", "x" * 40, CHART)
    passed("the chart lints; a misspelt value and a name that is too long are refused")


def each_pool_gets_its_gpu():
    vendors = {"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu", "intel": "gpu.intel.com/i915"}
    pools = {vendor: {"replicas": 1} for vendor in vendors}
    pools["amd"] |= {"replicas": 2, "supplementalGroups": [110], "resources": {"limits": {"memory": "8Gi"}}}
    pools["software"] = {"args": ["--backend=vulkan"], "env": {"LP_NUM_THREADS": 1}}
    install({"pools": pools})
    made = pods(6)
    for vendor, gpu in vendors.items():
        pod = made[f"farm-agent-{vendor}-0"]
        limits = pod["containers"][0]["resources"]["limits"]
        assert {name: count for name, count in limits.items() if "/" in name} == {gpu: "1"}, limits
        assert [rule["key"] for rule in pod["tolerations"] if rule["key"] in vendors.values()] == [gpu]
    assert made["farm-agent-amd-1"]["containers"][0]["resources"]["requests"].items() >= {("cpu", "4"), ("memory", "8Gi")}
    passed("the chart installs; every pool's pods pass the restricted Pod Security Standard, and ask for their GPU")
    assert Pod("farm-agent-nvidia-0").engine.wait(120) == 2
    assert "no device matches" in (LOGS / "farm-agent-nvidia-0").read_text()
    passed("an agent without its GPU fails, and says so")


def the_pods_make_a_farm():
    service = get("service", "farm-coordinator")
    selector = ",".join(map("=".join, service["spec"]["selector"].items()))
    assert [pod["metadata"]["name"] for pod in get("pods", "-l", selector)["items"]] == [COORDINATOR]
    with open("/etc/hosts", "a") as hosts:
        print("127.0.0.1", service["metadata"]["name"], file=hosts)
    coordinator, agent = start_farm()
    assert os.listdir(agent.volumes["secrets"]) == ["agent.token"]
    campaign = ["shaderfarm", "campaign", "start", "--wait", *SEARCH, "--cases", "10"]
    assert run_json(*coordinator.confined(*campaign))["cases"] == 10
    assert os.listdir(agent.volumes["data"]), "the agent keeps its state elsewhere"
    passed("the probes answer, and the pods run a campaign over TLS, not as root, on a read-only root")

    before = get("secret", "farm-secrets")["data"]
    Path("operator.token").write_bytes(base64.b64decode(before["operator.token"]))
    coordinator.stop(signal.SIGKILL)
    install({"pools": {"software": {"replicas": 2}}})
    until("the pool to grow", lambda: succeeds("kubectl", "get", "pod", "farm-agent-software-1"))
    assert get("secret", "farm-secrets")["data"] == before
    coordinator = Pod(COORDINATOR)
    until("the new coordinator", lambda: coordinator.answers("readinessProbe"))
    assert run_json(BINARY, *campaign[1:], *remote("operator.token"))["id"] == 2
    passed("an upgrade scales a pool and keeps the tokens; after kill -9 the store is there, and the agent comes back")

    assert (agent.stop(), coordinator.stop()) == (0, 0)
    passed("both stop cleanly within the grace period")


def provisioned_secrets_replace_the_charts():
    run("helm", "uninstall", "farm", "--cascade=foreground")
    until("the release to go", lambda: not get("pods,secrets,services,statefulsets")["items"])
    assert get("persistentvolumeclaim", f"data-{COORDINATOR}")
    run(BINARY, "token", "provision", "own")
    run("kubectl", "create", "secret", "generic", "own", "--from-file=own")
    install({"existingSecret": "own"})
    pods(2)
    start_farm()
    campaign = ["campaign", "start", "--wait", *SEARCH, "--cases", "2"]
    assert run_json(BINARY, *campaign, *remote("own/operator.token"))["id"] == 3
    refusal(BINARY, "campaign", "list", *remote("operator.token"), "--ca-file", "own/tls.crt")
    passed("a new install keeps the store; with existingSecret its tokens work, and the old ones do not")


main(
    mistakes_are_refused,
    start_cluster,
    each_pool_gets_its_gpu,
    the_pods_make_a_farm,
    provisioned_secrets_replace_the_charts,
)
