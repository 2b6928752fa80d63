"""Makes a child process end with its parent, even one that is killed."""

import os
import threading
import time

_SECONDS_BETWEEN_LOOKS = 0.1


def end_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
