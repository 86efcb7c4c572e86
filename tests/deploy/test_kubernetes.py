"""The manifests and the chart, judged by a real API server. No pod runs."""

import functools
import os
import re
import shlex
import subprocess
import uuid
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest
import yaml

from tests.app.work.processes import Redis
from tests.deploy.manifests import Container, admit, example, kustomize, named
from tests.kubernetes import helm, output
from tests.needs import ROOT, program
from tests.ports import free_port
from wavewatch.cli.main import build_parser
from wavewatch.cli.options import VARIABLES

FOLDER = ROOT / "deploy" / "kubernetes"
LEVELS = ("never", "on-request", "auto")
PASSWORD = "a password for the test"
NO_OPERATOR = {"gpuOperator": {"enabled": False}, "nodeSelector": {"kubernetes.io/os": "linux"}}


def pod_of(manifest):
    return named(manifest)["DaemonSet/wavewatch-agent"]["spec"]["template"]["spec"]


def as_the_manual_says(folder, component="nvidia"):
    block = example("Agents with Kustomize").replace("components/nvidia", f"components/{component}")
    (folder / "deploy").symlink_to(ROOT / "deploy")
    (folder / "kustomization.yaml").write_text(block)
    return kustomize(folder)


@pytest.mark.parametrize("level", LEVELS)
def test_each_level_has_its_consent_and_only_captures_are_privileged(level):
    (agent,) = pod_of(kustomize(FOLDER / level))["containers"]
    settings = {each["name"]: each.get("value") for each in agent["env"]}
    assert build_parser().parse_args(agent["args"]).command == "agent"
    assert settings.keys() <= VARIABLES
    assert settings["WAVEWATCH_CAPTURE"] == level
    writable = {each["mountPath"] for each in agent["volumeMounts"] if not each.get("readOnly")}
    assert agent["securityContext"].get("privileged", False) == (level != "never")
    assert ("/sys/fs/cgroup" in writable) == (level != "never")


def test_an_api_server_takes_every_manifest(cluster, tmp_path):
    manifests = [*(kustomize(FOLDER / level) for level in LEVELS), as_the_manual_says(tmp_path)]
    assert pod_of(manifests[-1])["runtimeClassName"] == "nvidia"
    assert pod_of(manifests[-1])["nodeSelector"] == {"nvidia.com/gpu.deploy.client": "true"}
    for manifest in manifests:  # one over the other, as when a cluster changes its level
        cluster.apply(manifest)
    with pytest.raises(AssertionError, match="unknown field"):
        cluster.apply(manifests[0].replace("hostPID", "hostPid"))


def test_only_the_nri_component_gets_a_pod_where_there_is_no_runtime_class(cluster, tmp_path_factory):
    cluster.add_namespace("nri")
    usual, nri = (
        named(as_the_manual_says(tmp_path_factory.mktemp(name), name))["DaemonSet/wavewatch-agent"]
        for name in ("nvidia", "nvidia-nri")
    )
    with pytest.raises(AssertionError, match='RuntimeClass "nvidia" not found'):
        admit(cluster, "nri", usual)
    pod = admit(cluster, "nri", nri)
    assert pod["metadata"]["annotations"] == {
        f"nvidia.cdi.k8s.io/container.{pod['spec']['containers'][0]['name']}": "management.nvidia.com/gpu=all"
    }
    assert pod["spec"]["nodeSelector"] == {"nvidia.com/gpu.deploy.client": "true"}


def test_an_api_server_takes_the_chart_and_admits_its_pods(cluster):
    large = yaml.safe_load(example("Installing with Helm"))
    del large["serviceMonitor"], large["prometheusRule"]  # their kinds come with the Prometheus Operator
    large["agent"]["gpuOperator"] = {"runtimeClassName": "other"}
    combinations = [
        {"agent": {"gpuOperator": {"nri": True}}, "persistence": {"storageClass": "fast"}, "rules": "# none"},
        large,
        {
            "server": {"enabled": False},
            "agent": NO_OPERATOR | {"server": "https://wavewatch.example.org", "capture": "auto"},
        },
    ]
    cluster.add_namespace("chart")
    cluster.add_namespace("restricted", "restricted")
    runtime_class = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "other"}}
    cluster.apply(runtime_class | {"handler": "nvidia"})
    for values in combinations:  # each is an upgrade of the one before
        cluster.install("chart", values)
        manifest = output(helm("get", "manifest", "wavewatch", "-n", "chart", env=cluster.environment))
        cluster.apply(manifest, "--server-side", "--field-manager=helm", "--dry-run=server")
        for each in named(manifest).values():
            if namespace := {"DaemonSet": "chart", "Deployment": "restricted"}.get(each["kind"]):
                volumes = admit(cluster, namespace, each)["spec"]["volumes"]
                assert [volume for volume in volumes if "projected" in volume] == []  # so no token
    left = cluster.get("-n", "chart", "deployments,pvc")["items"]
    assert [each["metadata"]["name"] for each in left] == ["wavewatch-data"]

    as_agent = f"--token={cluster.token('chart', 'wavewatch-agent')}"
    refusal = cluster.kubectl(as_agent, "get", "nodes").stderr
    assert '"system:serviceaccount:chart:wavewatch-agent" cannot list' in refusal


def test_the_manuals_helm_commands_run_and_an_upgrade_keeps_earlier_values(cluster):
    section = (ROOT / "docs/kubernetes.md").read_text().split("\n## ")[1]
    commands = re.findall(r"^    ((?:kubectl|helm) (?:.*\\\n)*.*)", section, re.MULTILINE)
    (stop,) = re.findall(r"`(kubectl .* delete .*)`", section)
    # No controller runs here that would finish the deletion.
    script = re.sub(r"(-n|namespace) wavewatch", r"\1 manual", "\n".join([*commands, f"{stop} --wait=false"]))
    path = os.pathsep.join(str(Path(program(name)).parent) for name in ("kubectl", "helm", "bash"))
    options = {"cwd": ROOT, "env": cluster.environment | {"PATH": path}, "capture_output": True, "text": True}
    output(subprocess.run(["bash", "-ec", script], **options))
    pod = cluster.get("-n", "manual", "daemonset/wavewatch-agent")["spec"]["template"]["spec"]
    (agent,) = pod["containers"]
    assert agent["image"].startswith("REGISTRY/wavewatch-agent:")
    assert agent["securityContext"]["privileged"]


def follow(notes, cluster, server):
    """Runs the commands that make the admin and the token. `kubectl exec` runs its command here."""
    commands = re.findall(r"(?:^    .*\n)+", notes, re.MULTILINE)
    settings = shlex.join(f"{name}={value}" for name, value in server.environment.items())
    kubectl = f"""kubectl() {{
        [ "$3" = exec ] || {{ {program("kubectl")} "$@"; return; }}
        [[ "$*" = *" deploy/wavewatch-server -- "* ]] || return
        while [ "$1" != -- ]; do shift; done
        shift; env {settings} "$@"
    }}"""
    script = "\n".join([kubectl, *(each for each in commands if " exec " in each)])
    options = {"env": cluster.environment, "input": PASSWORD, "capture_output": True, "text": True}
    output(subprocess.run(["bash", "-ec", script], **options))


def test_the_pods_commands_and_the_notes_give_a_working_fleet(cluster, database_url, tmp_path):
    namespace, port = f"fleet-{uuid.uuid4().hex}", free_port()
    cluster.add_namespace(namespace)
    values = {
        "service": {"port": 80},
        "rules": '[[rule]]\nname = "from {{ Helm }}"\nmatch = { user = "ann" }\npage_after_s = 1800\n',
        "agent": {"probe": "auto", "extraEnv": [{"name": "WAVEWATCH_LABEL", "value": "zone=a,rack=7"}]},
    }
    with ExitStack() as stack:

        def start(workload):
            container = Container(cluster, namespace, workload, tmp_path, port)
            container.start(stack)
            return container

        if database_url:
            redis = Redis(tmp_path)
            stack.callback(redis.kill)
            for name, url in (("database", database_url), ("broker", redis.url)):
                words = ("-n", namespace, "create", "secret", "generic", name, f"--from-literal=url={url}")
                output(cluster.kubectl(*words))
                values[name] = {"existingSecret": name}
            words = ("-n", namespace, "create", "secret", "generic", "key", f"--from-literal=key={'k' * 32}")
            output(cluster.kubectl(*words))
            values |= {"worker": {"replicas": 1}, "secretKey": {"existingSecret": "key"}}
        notes = cluster.install(namespace, values)
        server = start("deploy/wavewatch-server")
        workers = [start("deploy/wavewatch-worker")] if database_url else []
        server.process.until(lambda: server.passes("startupProbe"))
        assert server.passes("readinessProbe")
        assert server.passes("livenessProbe")
        follow(notes, cluster, server)
        agent = start("daemonset/wavewatch-agent")

        browser = stack.enter_context(httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False))
        form = {"name": "admin", "password": PASSWORD}
        browser.post("/sign-in", data=form, headers={"Sec-Fetch-Site": "same-origin"})

        def items(path):
            return browser.get(f"/api/v1/{path}").raise_for_status().json()["items"]

        (node,) = agent.process.until(lambda: [each for each in items("nodes") if each["last_pulse_at"]])
        assert (node["name"], node["consent"]) == ("gpu-01", "never")
        assert node["labels"] == {"zone": "a", "rack": "7"}
        assert "from {{ Helm }}" in [rule["name"] for rule in items("rules")]
        for worker in workers:
            worker.process.until(functools.partial(worker.passes, "readinessProbe"))
        assert [each for each in (server, agent, *workers) if "is no setting" in each.process.log] == []
