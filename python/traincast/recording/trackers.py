"""Keeps experiment trackers and hubs quiet. They could not be reached anyway, and would fail or wait."""

import concurrent.futures
import os
from collections.abc import Callable
from typing import Any

from .patching import on_import, returning, wraps

Function = Callable[..., Any]
_OFF = {
    "WANDB_MODE": "disabled",
    "SWANLAB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "COMET_START_ONLINE": "0",
    "COMET_AUTO_LOG_DISABLE": "1",
    "CLEARML_OFFLINE_MODE": "1",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_XET": "1",
    "USE_HUB_KERNELS": "0",
}


def _patch_wandb(wandb: Any) -> None:
    wandb.login = returning(True)

    @wraps(wandb, "init")
    def _(init: Function, *args: Any, **kwargs: Any) -> Any:
        return init(*args, **{**kwargs, "mode": "disabled"})


def _patch_mlflow_client(client: Any) -> None:
    @wraps(client.TrackingServiceClient, "__init__")
    def _(init: Function, self: Any, *args: Any, **kwargs: Any) -> None:
        init(self, os.environ["TRAINCAST_MLFLOW"])


def _patch_hub(hub: Any) -> None:
    def create_repo(self: Any, repo_id: str, *args: Any, **kwargs: Any) -> Any:
        return hub.RepoUrl(f"{self.endpoint}/{repo_id if '/' in repo_id else 'user/' + repo_id}")

    def upload(self: Any, *args: Any, run_as_future: bool = False, **kwargs: Any) -> Any:
        done: concurrent.futures.Future[None] = concurrent.futures.Future()
        done.set_result(None)
        return done if run_as_future else None

    uploads = (
        "upload_file",
        "upload_folder",
        "upload_large_folder",
        "create_commit",
        "create_branch",
        "create_tag",
    )
    for name, method in {"create_repo": create_repo, **dict.fromkeys(uploads, upload)}.items():
        setattr(hub.HfApi, name, method)
        setattr(hub, name, getattr(hub.api, name))


def install(scratch: str, port: int) -> None:
    runs = f"file://{scratch}/mlruns"
    os.environ.update(
        _OFF, MLFLOW_TRACKING_URI=runs, TRAINCAST_MLFLOW=runs, HF_ENDPOINT=f"http://127.0.0.1:{port}"
    )
    os.environ.update(no_proxy="127.0.0.1", NO_PROXY="127.0.0.1")
    os.environ.pop("MLFLOW_RUN_ID", None)
    on_import("wandb", _patch_wandb)
    on_import("mlflow", lambda mlflow: setattr(mlflow, "set_tracking_uri", returning(None)))
    on_import("mlflow.tracking._tracking_service.client", _patch_mlflow_client)
    on_import("huggingface_hub.hf_api", _patch_hub)
