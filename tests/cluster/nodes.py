"""A Ray cluster on this machine: a head without CPUs, with its job server. Each line of input adds or drops a node."""

import os
import sys

from ray.cluster_utils import Cluster

SMALL = {"object_store_memory": 200_000_000}
port, dashboard = map(int, sys.argv[1:])
cluster = Cluster(True, head_node_args={"num_cpus": 0, "gcs_server_port": port, "dashboard_port": dashboard, **SMALL})
nodes = {}
for number, line in enumerate(sys.stdin):
    if line.startswith("add"):
        path = os.pathsep.join([*line.split()[1:], os.environ["PYTHONPATH"]])
        node = cluster.add_node(num_cpus=1, env_vars={"PYTHONPATH": path}, **SMALL)
        nodes[node.node_id] = node
    else:
        cluster.remove_node(nodes.pop(line.strip()), allow_graceful=False)
    print(f"done {number}:", *nodes, flush=True)
