"""What harness/watch/session.c passed on. It is read before the program can change it."""

import os

FOLDER = os.environ["SAMEBITS_WATCH_DIR"]
START = float(os.environ["SAMEBITS_WATCH_START"])
REPEATS = int(os.environ["SAMEBITS_WATCH_REPEATS"])
REPLAY_SECONDS = float(os.environ["SAMEBITS_WATCH_SECONDS"])
DIGESTS = int(os.environ["SAMEBITS_WATCH_DIGESTS"])
SKIPPED_OPS = os.environ.get("SAMEBITS_WATCH_SKIP", "").split(", ")
WANTS_CASES = "SAMEBITS_WATCH_CASES" in os.environ
TENSOR_FOLDER = os.environ.get("SAMEBITS_WATCH_TENSORS")
KEPT_CALL = int(os.environ["SAMEBITS_WATCH_KEEP_CALL"])

HOST_DIGEST_LIBRARY = os.environ["SAMEBITS_WATCH_HOST_DIGEST"]
CUDA_DIGEST_LIBRARY = os.environ.get("SAMEBITS_WATCH_CUDA_DIGEST")
KERNEL_LIBRARY = os.environ.get("SAMEBITS_WATCH_CUDA")
