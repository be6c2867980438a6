"""Adds a node on loopback to the cluster at argv[1]. `ray start --address` would take an outside address."""

import sys
import time

from ray._private.node import Node
from ray._private.parameter import RayParams

if __name__ == "__main__":
    sizes = {"num_cpus": 1, "num_gpus": int(sys.argv[2]), "object_store_memory": 100 << 20}
    ports = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
    node = Node(RayParams(gcs_address=sys.argv[1], **sizes, **ports), head=False)
    print("ready", flush=True)
    time.sleep(3600)
