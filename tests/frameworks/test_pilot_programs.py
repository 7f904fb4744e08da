"""What Lightning and mmengine really write, against a clock read inside the run."""

import contextlib
import sys
import time

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import RichProgressBar
from lightning.pytorch.loggers import CSVLogger
from mmengine.model import BaseModel
from mmengine.runner import Runner
from support import answer


def samples(count):
    return torch.utils.data.DataLoader(torch.ones(count, 1))


class Sleeper(lightning.LightningModule):
    """It validates for longer than it trains."""

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch):
        time.sleep(0.05)
        return self.layer(batch).sum()

    def validation_step(self, batch):
        time.sleep(0.25)
        self.log("val_loss", 0.5, prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.mark.filterwarnings("ignore")
def test_lightning_is_never_asked_too_little_for(tmp_path):
    began = time.monotonic()
    with (tmp_path / "log").open("w") as file, contextlib.redirect_stdout(file):
        trainer = lightning.Trainer(
            max_epochs=3,
            callbacks=[RichProgressBar()],
            logger=CSVLogger(tmp_path, "", ""),
            num_sanity_val_steps=0,
            enable_checkpointing=False,
            enable_model_summary=False,
            log_every_n_steps=5,
            accelerator="cpu",
        )
        trainer.fit(Sleeper(), samples(10), samples(4))
    (tmp_path / "sacct").write_text(f"JobID|State|ElapsedRaw\n7|COMPLETED|{time.monotonic() - began:.0f}\n")
    assert answer("pilot", tmp_path / "log", "--epochs", 1000)["request"] is None
    for name in ("log", "metrics.csv"):
        result = answer("pilot", tmp_path / name, tmp_path / "sacct", "--epochs", 1000)
        assert (result["observed"]["epochs_done"], result["observed"]["best"]["value"]) == (3, 0.5)
        assert result["request"]["time_s"] > 1000 * 1.5


class Model(BaseModel):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.ends = []

    def forward(self, inputs, mode):
        time.sleep(0.02)
        self.ends.append(time.monotonic())
        return {"loss": self.layer(inputs).sum()}


def test_mmengine(tmp_path):
    model = Model()
    Runner(
        model,
        str(tmp_path),
        torch.utils.data.DataLoader([(torch.ones(1),)] * 20),
        train_cfg={"by_epoch": True, "max_epochs": 3},
        optim_wrapper={"optimizer": {"type": "SGD", "lr": 0.1}},
        default_hooks={"checkpoint": None, "logger": {"type": "LoggerHook", "interval": 10}},
    ).train()
    result = answer("pilot", next(tmp_path.glob("*/*.log")), "--epochs", 100)
    assert result["sources"][0]["formats"] == ["mmengine"]
    assert (result["observed"]["epochs_done"], result["observed"]["steps_per_epoch"]) == (3, 20)
    steps_s = [later - earlier for earlier, later in zip(model.ends, model.ends[1:], strict=False)]
    assert 0.02 <= result["observed"]["step_s"] <= 1.5 * max(steps_s)


def test_tqdm_draws_its_bar_for_the_pilot():
    script = "import time, tqdm\nfor _ in tqdm.trange(30, disable=None): time.sleep(0.02)"
    assert answer("pilot", "--", sys.executable, "-c", script)["observed"]["steps_seen"] == 30
