"""What can be checked of infra/ without a cloud, a Kubernetes cluster or a Docker engine."""

import json
import shlex
import shutil
from importlib.metadata import distribution, version

import jsonschema
import pytest
import yaml

from rtw_flows.cli import parser
from rtw_tasks.settings.loading import load_settings
from tests.support.commands import run
from tests.support.environment import ROOT

INFRA = ROOT / "infra"


def test_the_launcher_file_fits_rays_schema_and_opens_nothing():
    config = yaml.safe_load((INFRA / "ray-aws.yaml").read_text())
    jsonschema.validate(
        config, json.loads(distribution("ray").locate_file("ray/autoscaler/ray-schema.json").read_text())
    )
    assert config["provider"]["use_internal_ips"]
    assert all(node["node_config"]["SecurityGroupIds"] for node in config["available_node_types"].values())


def test_the_ray_job_runs_a_real_command_on_the_pinned_ray():
    spec = yaml.safe_load((INFRA / "rayjob.yaml").read_text())["spec"]
    assert load_settings(parser().parse_args(shlex.split(spec["entrypoint"])[1:]).config).device == "cuda"
    assert spec["rayClusterSpec"]["rayVersion"] == version("ray")


def test_the_image_copies_files_that_exist_and_are_let_through():
    lines = (INFRA / "Dockerfile").read_text().splitlines()
    sources = {source for line in lines if line.startswith("COPY") for source in line.split()[1:-1]}
    assert all((ROOT / source).exists() for source in sources)
    assert sources == {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
def test_the_compose_file_needs_its_secrets_and_publishes_on_loopback():
    command = ("docker-compose", "--env-file", "/dev/null", "-f", INFRA / "compose.yaml", "config", "--format", "json")
    secrets = dict.fromkeys(("S3_USER", "S3_PASSWORD", "RAY_AUTH_TOKEN", "PREFECT_API_AUTH_STRING"), "mine")
    for name in secrets:
        assert name in run(*command, code=1, **secrets | {name: ""})
    services = json.loads(run(*command, **secrets))["services"].values()
    assert {port["host_ip"] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}
