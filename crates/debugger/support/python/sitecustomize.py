"""Starts haltpoint's collector in each Python process of a traced program, which otherwise runs as it always does."""

import os
import sys


def run_the_shadowed_one() -> None:
    here = os.path.dirname(__file__)
    path, this = sys.path[:], sys.modules.pop(__name__)
    sys.path[:] = [folder for folder in path if folder != here]
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules[__name__] = this
    finally:
        sys.path.extend(folder for folder in path if folder == here)


run_the_shadowed_one()
if "HALTPOINT_COLLECT" in os.environ:
    import haltpoint_collect

    haltpoint_collect.start(os.environ["HALTPOINT_COLLECT"])
