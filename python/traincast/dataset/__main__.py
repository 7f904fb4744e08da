"""For each request, reports progress, and answers with the lengths or an error."""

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
    os.environ.update(TRANSFORMERS_VERBOSITY="error")
    from traincast.dataset.lengths import measure

    for request in channel:
        with tempfile.TemporaryDirectory(prefix="traincast-") as scratch:
            try:
                answer = measure(request, scratch, lambda text: channel.send({"progress": text}))
            except Refusal as refusal:
                answer = {"error": str(refusal)}
            except OSError as error:
                answer = {"error": str(error)}
        channel.send(answer)


if __name__ == "__main__":
    main()
