"""Takes one request, reports progress, and answers with the lengths or an error."""

import os
import tempfile
import warnings

from traincast._channel import Channel
from traincast.dataset import Refusal


def main() -> None:
    channel = Channel()
    warnings.simplefilter("ignore")
    # No tensors are needed, and PyTorch would take most of the time and memory.
    os.environ.update(USE_TORCH="0", USE_TF="0", USE_JAX="0")
    for request in channel:
        with tempfile.TemporaryDirectory(prefix="traincast-") as scratch:
            os.environ.update(
                HF_DATASETS_CACHE=scratch, HF_UPDATE_DOWNLOAD_COUNTS="0", TRANSFORMERS_VERBOSITY="error"
            )
            from traincast.dataset.lengths import measure

            try:
                answer = measure(request, scratch, lambda text: channel.send({"progress": text}))
            except Refusal as refusal:
                answer = {"error": str(refusal)}
        channel.send(answer)


if __name__ == "__main__":
    main()
