"""Loads YAML files with SkyPilot's own parser, without the network, and prints what it understood."""

import json
import os
import sys


def refuse_network(event, _arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        raise RuntimeError(f"parsing must not need the network: {event}")


def describe(task):
    (resources,) = task.resources
    return {
        "name": task.name,
        "nodes": task.num_nodes,
        "cloud": str(resources.cloud).lower(),
        "region": resources.region,
        "instance": resources.instance_type,
        "accelerators": resources.accelerators,
        "spot": resources.use_spot,
        "envs": task.envs,
        "run": task.run,
    }


def missing_features(sky):
    """What each rented cloud lacks for machines of eight H100s."""
    from sky.skylet.constants import ALL_CLOUDS
    from sky.utils.registry import CLOUD_REGISTRY

    machines = sky.Resources(accelerators="H100:8")
    return {
        name: [
            feature.name
            for feature in CLOUD_REGISTRY.from_str(name)._unsupported_features_for_resources(machines)
        ]
        for name in set(ALL_CLOUDS) - {"kubernetes", "slurm", "ssh"}
    }


def main():
    os.environ["SKYPILOT_DISABLE_USAGE_COLLECTION"] = "1"
    sys.addaudithook(refuse_network)
    import sky
    from sky.provision.gcp.constants import GPU_DIRECT_TCPX_INSTANCE_TYPES
    from sky.utils import dag_utils

    loaded = []
    for path in sys.argv[1:]:
        grouped = dag_utils.is_job_group_yaml(path)
        tasks = dag_utils.load_job_group_from_yaml(path).tasks if grouped else [sky.Task.from_yaml(path)]
        loaded.append([describe(task) for task in tasks])
    print(
        json.dumps(
            {"files": loaded, "missing": missing_features(sky), "tcpx": GPU_DIRECT_TCPX_INSTANCE_TYPES}
        )
    )


main()
