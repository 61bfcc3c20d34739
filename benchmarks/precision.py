"""bf16 against fp32 on a CPU: the time of a step, and the results over three seeds.

OMP_NUM_THREADS=1 python benchmarks/precision.py speed
OMP_NUM_THREADS=1 python benchmarks/precision.py results
"""

import argparse
import statistics
import time

import torch

import oatlab
from oatlab.attacks import Attack
from oatlab.training.devices import describe

# model, batch, method, attack steps, rounds
TIMED = [
    ("small", 64, "pgd", 10, 21),
    ("small", 64, "pgd", 2, 21),
    ("small", 64, "standard", 2, 21),
    ("resnet18", 16, "pgd", 10, 3),
    ("resnet18", 16, "standard", 2, 5),
]


class AttackInBf16(Attack):
    def __call__(self, *arguments, **options):
        with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
            return super().__call__(*arguments, **options)


def speed(target, ood):
    print("| Step | fp32 (ms) | All in bf16 | Only the attack in bf16 |\n|---|---|---|---|")
    for model, batch_size, method, steps, rounds in TIMED:
        config = oatlab.Config(model=model, batch_size=batch_size, method=method, device="cpu")
        config = config.replace(attack_steps=steps, learning_rate=0.01, precision="fp32")
        runs = [oatlab.Run(config.replace(precision=it), target, ood) for it in ("fp32", "bf16")]
        if method == "pgd":
            runs.append(
                oatlab.Run(config, target, ood, attack=AttackInBf16(8 / 255, steps, 2 / 255))
            )
        times = [[] for _ in runs]
        for _ in range(rounds + 1):  # alternating, and the first round only warms up
            for run, taken in zip(runs, times, strict=True):
                began = time.process_time()
                run.step()
                taken.append(time.process_time() - began)
        plain, *mixed = (taken[1:] for taken in times)
        name = f"OAT-A, PGD-{steps}" if method == "pgd" else "OAT-S"
        cells = [f"{model}, batch {batch_size}, {name}", f"{statistics.median(plain) * 1e3:,.1f}"]
        for taken in mixed:
            gains = [slow / fast for slow, fast in zip(plain, taken, strict=True)]
            cells.append(f"{statistics.median(gains):.2f}× ({min(gains):.2f} to {max(gains):.2f})")
        print(f"| {' | '.join(cells)} |", flush=True)


def results(target, ood):
    """OAT-A on ResNet-18, cut down to minutes: automobiles against horses at 16 px."""
    config = oatlab.Config(model="resnet18", steps=100, batch_size=16, learning_rate=0.003)
    config = config.replace(attack="nfgsm", eps=4 / 255, train_size=None, val_size=0, device="cpu")
    pair = oatlab.data.biased(target, ("automobile", "horse"), strength=0, size=1200)
    train, test = (oatlab.data.fit(images, (3, 16, 16)) for images in (pair.train, pair.test))
    pair = oatlab.Dataset(train, test, pair.classes)
    ood = oatlab.data.as_ood(ood, pair)
    print("| Seed | Precision | Clean | FGSM, 4/255 | Final loss |\n|---|---|---|---|---|")
    for seed in range(3):
        for precision in ("fp32", "bf16"):
            run = oatlab.Run(config.replace(seed=seed, precision=precision), pair, ood)
            run.train(progress=False)
            found = oatlab.evaluate(run.model, test, ["fgsm"], config.eps, size=400).accuracy
            loss = statistics.mean(run.history["loss"][-50:])
            figures = f"{found['clean']:.1%} | {found['fgsm']:.1%} | {loss:.3f}"
            print(f"| {seed} | {precision} | {figures} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["speed", "results"])
    what = parser.parse_args().what
    print(f"{describe(torch.device('cpu'))}, torch {torch.__version__}")
    {"speed": speed, "results": results}[what](oatlab.load("cifar10"), oatlab.load("cifar100"))
