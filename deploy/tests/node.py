"""Stands in for a kubelet: runs the API server's pods as processes, with bubblewrap for a container engine.

A process gets its pod's command, environment, user and volumes, on a read-only root, as process 1.
"""

import base64
import json
import os
import signal
import ssl
import urllib.request
from pathlib import Path

from support import BINARY, run, start, until

VOLUMES = Path("/tmp/volumes")


def get(*what):
    return json.loads(run("kubectl", "get", *what, "--output=json"))


def prepare(pod, volume):
    """A folder with the volume's contents, owned as under fsGroup. A claim's outlives the pod."""
    claim = volume.get("persistentVolumeClaim")
    folder = VOLUMES / (claim["claimName"] if claim else f"{pod['metadata']['uid']}-{volume['name']}")
    group = pod["spec"]["securityContext"]["fsGroup"]
    run("install", "-d", "-g", str(group), "-m2775", folder)
    if secret := volume.get("secret"):
        data = get("secret", secret["secretName"])["data"]
        for item in secret.get("items") or [{"key": key, "path": key} for key in data]:
            path = folder / item["path"]
            path.write_bytes(base64.b64decode(data[item["key"]]))
            os.chown(path, 0, group)
            path.chmod(secret["defaultMode"])
    return folder


class Pod:
    def __init__(self, name):
        self.name = name
        self.pod = until(name, lambda: get("pods", f"--field-selector=metadata.name={name}")["items"])[0]
        spec = self.pod["spec"]
        (self.container,) = spec["containers"]
        assert self.container["securityContext"]["readOnlyRootFilesystem"]
        self.volumes = {volume["name"]: prepare(self.pod, volume) for volume in spec["volumes"]}
        self.engine = start(name, *self.confined(*self.container["command"], *self.container["args"]))

    def confined(self, *command):
        user = self.pod["spec"]["securityContext"]
        words = ["bwrap", "--unshare-pid", "--as-pid-1", "--unshare-uts", "--hostname", self.name]
        for path in "/usr", "/bin", "/lib", "/lib64", "/sys", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ld.so.cache":
            words += ["--ro-bind-try", path, path]
        words += ["--chmod", "755", "/etc", "--dir", "/var/lib", "--dir", "/image"]
        words += ["--ro-bind", BINARY, "/image/shaderfarm", "--dev", "/dev", "--proc", "/proc"]
        for mount in self.container["volumeMounts"]:
            words += ["--ro-bind" if mount.get("readOnly") else "--bind", self.volumes[mount["name"]], mount["mountPath"]]
        words += ["--remount-ro", "/", "--chdir", "/", "--clearenv", "--setenv", "PATH", "/image:/usr/bin"]
        for variable in self.container["env"]:
            words += ["--setenv", variable["name"], variable["value"]]
        become = ["setpriv", f"--reuid={user['runAsUser']}", f"--regid={user['runAsGroup']}", f"--groups={user['fsGroup']}"]
        return [*words, *become, "--no-new-privs", "--bounding-set=-all", *command]

    def answers(self, probe):
        request = self.container[probe]["httpGet"]
        (port,) = [port["containerPort"] for port in self.container["ports"] if port["name"] == request["port"]]
        url = f"{request['scheme'].lower()}://127.0.0.1:{port}{request['path']}"
        try:
            # Like a kubelet, this has no token and checks no certificate.
            return urllib.request.urlopen(url, timeout=5, context=ssl._create_unverified_context()).url == url
        except OSError:
            return False

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status, which has to come within the grace period."""
        engine = self.engine.pid
        os.kill(int(Path(f"/proc/{engine}/task/{engine}/children").read_text()), how)
        return self.engine.wait(self.pod["spec"]["terminationGracePeriodSeconds"])
