"""The manifests, as Helm, Compose and Prometheus read them. No cluster or engine is needed."""

import json
import os
import shutil
import subprocess

import pytest
import yaml

from tests.support.daemons import ROOT

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/opwell"
AMD = "image=opwell:rocm,gpu.resource=amd.com/gpu"


def run(program, *arguments, **variables):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    command = [program, *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise ValueError(done.stdout + done.stderr)
    return done.stdout


def chart(settings="replicas=2", *flags):
    text = run("helm", "template", "pool", CHART, f"--set=tls.secret=s,{settings}", *flags)
    return {each["kind"]: each for each in yaml.safe_load_all(text) if each}


def pod(settings="replicas=2"):
    return chart(settings)["Deployment"]["spec"]["template"]["spec"]


def job(name):
    *_, last = yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text())
    return last["spec"]["template"]["spec"]


def sidecar(*files, **variables):
    flags = [f"--file={DEPLOY / name}" for name in files]
    text = run("docker-compose", *flags, "config", "--format=json", **variables)
    return json.loads(text)["services"]["opwell"]


@pytest.mark.parametrize(
    ("settings", "gpus"),
    [
        ("replicas=2", {"nvidia.com/gpu": 1}),
        (f"{AMD},gpu.count=2,gpu.groups={{110}}", {"amd.com/gpu": 2}),
        ("image=opwell:cpu,gpu.count=0", {}),
        (r"resources.limits.nvidia\.com/gpu=4", {"nvidia.com/gpu": 4}),
    ],
)
def test_a_pod_asks_for_one_kind_of_gpu(settings, gpus):
    assert pod(settings)["containers"][0]["resources"]["limits"] == {"memory": "13Gi", **gpus}


def test_a_pod_with_an_amd_card_must_join_its_group():
    assert pod(f"{AMD},gpu.groups={{110}}")["securityContext"]["supplementalGroups"] == [110]
    with pytest.raises(ValueError, match="owns /dev/kfd"):
        pod(AMD)


def test_an_upgrade_needs_no_spare_gpu():
    strategy = chart()["Deployment"]["spec"]["strategy"]
    assert strategy["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}


def test_the_chart_passes_variables_as_text():
    assert pod("env.OPWELL_LANES=2")["containers"][0]["env"] == [
        {"name": "OPWELL_LANES", "value": "2"}
    ]


@pytest.mark.parametrize("name", ["chart", "job.yaml", "job-shared-gpu.yaml"])
def test_a_daemon_can_write_to_tmp_and_its_probes_have_time(name):
    spec = pod() if name == "chart" else job(name)
    containers = spec.get("initContainers", []) + spec["containers"]
    daemon = containers[0]
    mounts = {mount["mountPath"]: mount["name"] for mount in daemon["volumeMounts"]}
    assert {"name": mounts["/tmp"], "emptyDir": {}} in spec["volumes"]
    timeouts = [value["timeoutSeconds"] for key, value in daemon.items() if key.endswith("Probe")]
    assert min(timeouts) >= 5
    assert all(each["image"].partition(":")[2] not in ("", "latest") for each in containers)


def test_the_prometheus_operator_gets_a_monitor_of_the_metrics_port():
    assert "PodMonitor" not in chart()
    made = chart("podMonitor.labels.release=p", "-a", "monitoring.coreos.com/v1/PodMonitor")
    monitor, template = made["PodMonitor"], made["Deployment"]["spec"]["template"]
    assert monitor["metadata"]["labels"]["release"] == "p"
    assert monitor["spec"]["selector"]["matchLabels"] == template["metadata"]["labels"]
    ports = [port["name"] for port in template["spec"]["containers"][0]["ports"]]
    assert monitor["spec"]["podMetricsEndpoints"][0]["port"] in ports


def adapter_queries():
    rules = yaml.safe_load((CHART / "prometheus-adapter.yaml").read_text())["rules"]["custom"]
    return {rule["name"]["as"]: rule["metricsQuery"] for rule in rules}


def test_the_adapter_defines_the_autoscalers_metrics():
    metrics = chart("autoscaling.enabled=true")["HorizontalPodAutoscaler"]["spec"]["metrics"]
    assert {each["pods"]["metric"]["name"] for each in metrics} == set(adapter_queries())


@pytest.mark.parametrize(
    ("metric", "value"), [("mean_queue_seconds", 0.125), ("unserved_share", 0.25)]
)
def test_promtool_computes_the_autoscalers_metrics(tmp_path, metric, value):
    a_second = {
        'opwell_requests_total{pod="a",op="flip"}': 32,
        'opwell_errors_total{pod="a",code="RESOURCE_EXHAUSTED"}': 6,
        'opwell_errors_total{pod="a",code="CANCELLED"}': 2,
        'opwell_errors_total{pod="a",code="INVALID_ARGUMENT"}': 8,
        'opwell_queue_seconds_count{pod="a"}': 16,
        'opwell_queue_seconds_sum{pod="a"}': 2,
    }
    query = adapter_queries()[metric].replace("<<.GroupBy>>", "pod")
    check = {"expr": query.replace("<<.LabelMatchers>>", 'pod="a"'), "eval_time": "90s"}
    case = {
        "interval": "1s",
        "input_series": [{"series": s, "values": f"0+{n}x100"} for s, n in a_second.items()],
        "promql_expr_test": [check | {"exp_samples": [{"labels": '{pod="a"}', "value": value}]}],
    }
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"tests": [case]}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "test.yaml")


@pytest.mark.parametrize(
    ("files", "variables", "target"),
    [
        (["compose.yaml"], {}, "cpu"),
        (["compose.yaml"], {"OPWELL_IMAGE": "cuda"}, "cuda"),
        (["compose.yaml", "compose.cuda.yaml"], {}, "cuda"),
        (["compose.yaml", "compose.rocm.yaml"], {"RENDER_GID": "110"}, "rocm"),
        (["compose.shared-gpu.yaml"], {"TRAINER_IMAGE": "mine"}, "cuda"),
    ],
)
def test_each_compose_target_has_its_own_image_and_a_writable_tmp(files, variables, target):
    service = sidecar(*files, **variables)
    assert (service["image"], service["build"]["target"]) == (f"opwell:{target}", target)
    assert service["tmpfs"] == ["/tmp"]


def test_compose_gives_an_amd_sidecar_its_devices_and_their_group():
    service = sidecar("compose.yaml", "compose.rocm.yaml", RENDER_GID="110")
    assert [device["source"] for device in service["devices"]] == ["/dev/kfd", "/dev/dri"]
    assert service["group_add"] == ["110"]
    with pytest.raises(ValueError, match="owns /dev/kfd"):
        sidecar("compose.yaml", "compose.rocm.yaml", RENDER_GID="")
