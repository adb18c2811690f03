"""Helm, and a real Kubernetes API server with no nodes: objects are validated and stored, and no pod runs."""

import json
import os
import secrets
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.support.needs import ROOT, conda_program
from tests.support.processes import eventually, free_port, running

CHART = ROOT / "helm/inferslo"


def program(name):
    packages = ("kubernetes-helm=4.2.0", "kubernetes-server=1.34.3", "kubernetes-client", "etcd", "openssl")
    return conda_program(name, "k8s", *packages)


@dataclass
class Cluster:
    folder: Path

    def attempt(self, tool, *arguments):
        homes = {f"HELM_{kind}_HOME": str(self.folder / "helm") for kind in ("CACHE", "CONFIG", "DATA")}
        env = {**os.environ, **homes, "HOME": str(self.folder), "KUBECONFIG": str(self.folder / "kubeconfig")}
        return subprocess.run([program(tool), *map(str, arguments)], capture_output=True, text=True, env=env)

    def run(self, tool, *arguments):
        result = self.attempt(tool, *arguments)
        assert result.returncode == 0, result.stderr
        return result

    def get(self, *arguments):
        return json.loads(self.run("kubectl", "get", *arguments, "-o", "json").stdout)


def render(folder, values, chart=CHART):
    """Return the objects of a release named `inference` in `prod`, by kind. `values` is YAML."""
    (folder / "values.yaml").write_text(values)
    command = ("template", "inference", chart, "--namespace", "prod", "-f", folder / "values.yaml")
    return {each["kind"]: each for each in yaml.safe_load_all(Cluster(folder).run("helm", *command).stdout)}


@contextmanager
def api_server(folder):
    token, etcd_url, port = secrets.token_hex(), f"http://127.0.0.1:{free_port()}", free_port()
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    subprocess.run(
        [program("openssl"), "genrsa", "-out", folder / "sa.key", "2048"], check=True, capture_output=True
    )
    server = {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    (folder / "kubeconfig").chmod(0o600)
    etcd = [
        program("etcd"),
        f"--data-dir={folder}/etcd",
        f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
    ]
    etcd += [f"--listen-client-urls={etcd_url}", f"--advertise-client-urls={etcd_url}"]
    api = [
        program("kube-apiserver"),
        f"--etcd-servers={etcd_url}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--cert-dir={folder}/certs",
        f"--token-auth-file={folder}/tokens.csv",
        "--authorization-mode=RBAC",
        f"--service-account-key-file={folder}/sa.key",
        f"--service-account-signing-key-file={folder}/sa.key",
        f"--service-account-issuer=https://127.0.0.1:{port}",
        "--service-cluster-ip-range=10.96.0.0/24",
    ]
    cluster = Cluster(folder)
    with running(etcd, folder / "etcd.log", f"{etcd_url}/health"), running(api, folder / "apiserver.log"):
        eventually(
            lambda: not cluster.attempt("kubectl", "get", "--raw", "/readyz").returncode,
            "the API server",
            180,
        )
        yield cluster
