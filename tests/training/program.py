"""A user's training script, for the tests that need a process of its own."""

import sys
import time

import tiny
import torch

SETTINGS = {"steps": 60, "schedule": "step", "checkpoint_every": 1, "validate_every": 20}


def schedule(run, until=None):
    while run.steps_done < (until or run.config.steps):
        if run.steps_done == 7:
            run.alpha = 2.5
        run.advance()
    return run


def killable(out, stall_at):
    """Train; in the given checkpoint, write half the file and wait to be killed."""
    save = torch.save

    def stalling_save(content, file):
        save(content, file)
        if content.get("steps_done") == int(stall_at):
            file.truncate(file.tell() // 2), file.flush()
            print("stalled", flush=True)
            time.sleep(600)
        print("saved", flush=True)

    torch.save = stalling_save
    schedule(tiny.run(out=out, **SETTINGS))


def distributed(out, until):
    for method in ("pgd", "trades"):
        settings = {**SETTINGS, "steps": 12, "method": method, "accumulate": 2}
        schedule(
            tiny.run(out=f"{out}/{method}", model=tiny.without_batchnorm, **settings), int(until)
        )
    # The kit's own network, with BatchNorm and a teacher, has only to resume exactly.
    for name, stop in (("stopped", int(until)), ("straight", 12)):
        run = tiny.run(out=f"{out}/{name}", unlabelled=tiny.ood(20), method="trades")
        run.train(until=stop, progress=False)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
