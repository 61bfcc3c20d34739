"""oatlab against the usual code, interleaved, on the same network, data, batch and threads.

python -m pip install foolbox && python -m pip install --no-deps torchattacks
python benchmarks/speed.py

On a GPU it also projects the time of each paper-scale recipe. --quick does all of that at the
least size and on generated images, to show that it runs; its figures mean nothing.
"""

import argparse
import statistics
import time
import warnings

import torch
import usual
from peers import foolbox_attacks
from torch.profiler import ProfilerActivity, profile
from torch.utils.flop_counter import FlopCounterMode

import oatlab
from oatlab.evaluation.accuracy import sample
from oatlab.experiments.estimates import projection
from oatlab.training.devices import choose_device, describe

DEVICE = choose_device()
STEPS = {"OAT-A step, PGD-10": "pgd", "OAT-TRADES step": "trades", "OAT-S step": "standard"}

# batch, seconds a timed block, rounds, steps that make the robust model, images to attack
SIZES = {
    ("small", False): (64, 0.4, 21, 1500, 512),
    ("resnet18", False): (16, 0.4, 3, 80, 16),
    ("small", True): (64, 0.4, 7, 1500, 1024),
    ("resnet18", True): (128, 0.4, 3, 500, 256),
}


def seconds(work, repeats=1):
    # On one CPU thread, processor time is the same measure without other programs' share.
    alone = DEVICE.type == "cpu" and torch.get_num_threads() == 1
    clock = time.process_time if alone else time.perf_counter
    if DEVICE.type != "cpu":
        getattr(torch, DEVICE.type).synchronize()
    start = clock()
    for _ in range(repeats):
        work()
    if DEVICE.type != "cpu":
        getattr(torch, DEVICE.type).synchronize()
    return (clock() - start) / repeats


def race(name, theirs, ours, rounds, repeats=1):
    """Alternate the two, swapping who goes first, and print the medians and the ratio's range."""
    pairs = []
    for turn in range(rounds):
        order = (theirs, ours) if turn % 2 else (ours, theirs)
        times = {work: seconds(work, repeats) for work in order}
        pairs.append((times[theirs], times[ours]))
    ratios = [slow / fast for slow, fast in pairs]
    slow, fast = (statistics.median(side) for side in zip(*pairs, strict=True))
    print(
        f"| {name} | {slow * 1e3:,.1f} | {fast * 1e3:,.1f} | {statistics.median(ratios):.2f}× "
        f"({min(ratios):.2f} to {max(ratios):.2f}) |",
        flush=True,
    )
    return fast


def convolution_share(step):
    on_gpu = DEVICE.type == "cuda"
    activities = [ProfilerActivity.CPU, ProfilerActivity.CUDA] if on_gpu else [ProfilerActivity.CPU]
    with profile(activities=activities) as trace:
        seconds(step, 3)
    events = [event for event in trace.key_averages() if event.device_type.name == "CPU"]
    cost = {e.key: e.self_device_time_total if on_gpu else e.self_cpu_time_total for e in events}
    return sum(value for key, value in cost.items() if "convolution" in key) / sum(cost.values())


def matmul_rate(trials):
    """By the quicker of torch's two libraries; a 1×1 convolution is a matrix product too."""
    dtype = torch.float16 if DEVICE.type == "cuda" else torch.float32
    side = 8192 if DEVICE.type == "cuda" else 1024
    weight = torch.randn(side, side, device=DEVICE, dtype=dtype)
    rows = torch.randn(4096, side, device=DEVICE, dtype=dtype)
    pixels = rows.view(16, 16, 16, side).permute(0, 3, 1, 2)
    ways = (lambda: rows @ weight, lambda: torch.conv2d(pixels, weight[:, :, None, None]))
    return 2 * 4096 * side**2 / min(seconds(way) for _ in range(trials) for way in ways)


def training(model, target, ood):
    batch_size, block, rounds, _, _ = SIZES[model, DEVICE.type == "cuda"]
    notes = []
    for name, method in STEPS.items():
        config = oatlab.Config(method=method, model=model, batch_size=batch_size, attack_steps=10)
        config = config.replace(steps=None, schedule="constant", learning_rate=0.01)
        run = oatlab.Run(config, target, ood)
        network = oatlab.models.build(model, 10)
        loop = usual.Loop(network, method, run.train_set, run.ood, batch_size, DEVICE)
        loop.step(), run.step()
        repeats = max(1, round(block / seconds(run.step)))
        step_time = race(name, loop.step, run.step, rounds, repeats)
        if method != "trades":
            notes.append((name, convolution_share(run.step), flops(config) / step_time))
    return notes


def flops(config):
    """Useful FLOPs in a step: forward and input gradient for each attack step, then the update."""
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        oatlab.models.build(config.model, 10)(torch.zeros(config.batch_size, 3, 32, 32))
    return counter.get_total_flops() * (3 + 2 * config.attack_steps * (config.method == "pgd"))


def evaluation(model, target):
    batch_size, _, rounds, steps, count = SIZES[model, DEVICE.type == "cuda"]
    config = oatlab.Config(model=model, attack="nfgsm", steps=steps, batch_size=batch_size)
    config = config.replace(
        train_size=min(10_000, len(target.train)),
        val_size=0,
        learning_rate=0.1 if steps > 100 else 0.02,
    )
    robust = oatlab.Run(config, target).train(progress=False).model.eval()
    stock = oatlab.models.build(model, 10).to(DEVICE).eval()
    stock.load_state_dict(robust.state_dict())
    images = sample(target.test, count)

    libraries = {"torchattacks": usual.torchattacks_attacks, "Foolbox": foolbox_attacks}

    def trial(name):
        attacks = libraries[name](stock, 3)
        return min(seconds(lambda: usual.worst_case(stock, images, attacks)) for _ in range(2))

    library = min(libraries, key=trial)
    found = {}

    def theirs():
        found[library] = usual.worst_case(stock, images, libraries[library](stock, 100))

    def ours():
        report = oatlab.evaluate(robust, images, ["pgd100", "cw100"], worst_only=True)
        found["oatlab"] = report.accuracy["worst"]

    race(f"Worst of PGD-100 and CW-100, {count} images", theirs, ours, min(rounds, 3))
    return ", ".join(f"{value:.1%} by {name}" for name, value in found.items())


def generated(count):
    pixels = torch.randint(256, (count, 3, 32, 32), dtype=torch.uint8)
    return oatlab.ImageSet(pixels, torch.arange(count) % 10)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", default=["small", "resnet18"])
    parser.add_argument("--only", choices=["training", "evaluation"])
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.quick:
        SIZES.update(dict.fromkeys(SIZES, (4, 0, 1, 2, 4)))
        target, ood = oatlab.Dataset(generated(100), generated(10)), generated(100)
    else:
        target, ood = oatlab.load("cifar10"), oatlab.load("cifar100")
    ood = oatlab.data.as_ood(ood, target)
    limit = matmul_rate(1 if args.quick else 30)
    print(f"{describe(DEVICE)}, torch {torch.__version__}; matmul {limit / 1e9:,.0f} GFLOP/s")
    for model in args.models:
        print(
            f"\n| {model} | Usual (ms) | oatlab (ms) | Ratio: median (range) |\n|---|---|---|---|"
        )
        notes = training(model, target, ood) if args.only != "evaluation" else []
        if args.only != "training":
            print(f"\nWorst-case accuracy: {evaluation(model, target)}.")
        for name, share, rate in notes:
            print(
                f"{name}: {share:.0%} in convolutions; {rate / 1e9:,.0f} GFLOP/s, "
                f"{rate / limit:.0%} of matmul."
            )
    if DEVICE.type == "cuda" or args.quick:
        print(f"\n{projection(['quick' if args.quick else 'paper'])}")


if __name__ == "__main__":
    main()
