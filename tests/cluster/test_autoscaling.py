"""Ray's real autoscaler, with its provider that starts nodes on this machine."""

import json
import sys

import pytest

from services import keep_stock_ray_offline
from support import PROJECT, free_port, is_listening, wait_for

pytestmark = pytest.mark.cluster


def test_an_empty_cluster_grows_for_a_job_but_not_past_its_limits(site, run, commands):
    kinds = {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "small": {"resources": {"CPU": 1, "object_store_memory": 10**8}, "node_config": {}, "max_workers": 2},
    }
    config = {
        "cluster_name": "test",
        "max_workers": 8,
        "idle_timeout_minutes": 5,
        "upscaling_speed": 1.0,
        "provider": {"type": "fake_multinode", "use_node_id_as_ip": True, "disable_node_updaters": True},
        "available_node_types": kinds,
        "head_node_type": "ray.head.default",
        **{key: {} for key in ("auth", "docker", "file_mounts")},
        **{f"{key}_commands": [] for key in ("initialization", "setup", "head_setup", "worker_setup")},
        **{f"{key}_start_ray_commands": [] for key in ("head", "worker")},
        **{key: [] for key in ("cluster_synced_files", "rsync_exclude", "rsync_filter")},
    }
    port = free_port()
    config["provider"] |= {"disable_launch_config_check": True, "gcs_address": f"127.0.0.1:{port}"}
    (commands.folder / "scaling.json").write_text(json.dumps(config))
    commands.environment |= {key: value for key, value in site.commands.environment.items() if key.startswith("AWS_")}
    keep_stock_ray_offline(commands)
    options = f"--port={port}", "--num-cpus=0", "--include-dashboard=false", "--object-store-memory=100000000"
    scaling = f"--autoscaling-config={commands.folder}/scaling.json"
    head = commands.start("ray", "start", "--head", "--block", scaling, *options, RAY_FAKE_CLUSTER="1")
    wait_for(lambda: is_listening(port) and "--block" in head.output())

    words = site.words(run, "model.name=small_cnn", f"cluster.address=127.0.0.1:{port}", "tracking.uri=off")
    job = sys.executable, PROJECT / "jobs/train.py", *words
    assert "there can be only 2" in commands.run(*job, "cluster.workers=3", code=2)
    commands.run(*job)
    assert run.read_json("report.json")["stages"]["trunk"]["workers"] == 2
