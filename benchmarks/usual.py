"""The code that a student would otherwise write: the rivals in speed.py."""

import torch
import torch.nn.functional as F
import torchattacks
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

EPS, STEP_SIZE = 8 / 255, 2 / 255


class Pictures(Dataset):
    """Images served one at a time, as torchvision's CIFAR10 serves them."""

    def __init__(self, images):
        self.pixels = images.images.permute(0, 2, 3, 1).contiguous().numpy()
        self.labels = [0] * len(images) if images.labels is None else images.labels.tolist()
        self.transform = transforms.Compose(
            [
                transforms.RandomCrop(32, padding=4),
                transforms.RandomHorizontalFlip(),
                transforms.ToTensor(),
            ]
        )

    def __len__(self):
        return len(self.pixels)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.pixels[index])), self.labels[index]


class Loop:
    def __init__(self, model, method, target, ood, batch_size, device):
        self.model, self.method, self.device = model.to(device), method, device
        self.optimiser = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, weight_decay=5e-4)
        self.target, self.ood = (self._endless(each, batch_size // 2) for each in (target, ood))
        self.pgd = torchattacks.PGD(model, eps=EPS, alpha=STEP_SIZE, steps=10)

    def _endless(self, images, size):
        # On the CPU, worker processes would only take cores from the training.
        workers = 2 if self.device.type == "cuda" else 0
        loader = DataLoader(
            Pictures(images),
            size,
            shuffle=True,
            drop_last=True,
            num_workers=workers,
            pin_memory=workers > 0,
            persistent_workers=workers > 0,
        )
        while True:
            yield from loader

    def step(self):
        (x_target, y), (x_ood, _) = next(self.target), next(self.ood)
        x = torch.cat([x_target, x_ood]).to(self.device)
        labels = torch.cat([F.one_hot(y, 10).float(), torch.full((len(y), 10), 0.1)]).to(
            self.device
        )
        if self.method == "pgd":
            x = self.pgd(x, labels)
        elif self.method == "trades":
            x_adv = self._trades_attack(x)
        self.model.train()
        logits = self.model(x)
        loss = F.cross_entropy(logits, labels)  # at α = 1, the mean over both halves
        if self.method == "trades":
            attacked = self.model(x_adv).log_softmax(1)
            loss = loss + 6 * F.kl_div(attacked, logits.softmax(1), reduction="batchmean")
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        return loss.item()

    def _trades_attack(self, x):
        self.model.eval()
        x_adv = x + 0.001 * torch.randn_like(x)
        for _ in range(10):
            x_adv.requires_grad_()
            attacked, clean = self.model(x_adv).log_softmax(1), self.model(x).softmax(1)
            (gradient,) = torch.autograd.grad(F.kl_div(attacked, clean, reduction="sum"), x_adv)
            x_adv = x_adv.detach() + STEP_SIZE * gradient.sign()
            x_adv = torch.min(torch.max(x_adv, x - EPS), x + EPS).clamp(0, 1)
        return x_adv


def torchattacks_attacks(model, steps):
    settings = {"eps": EPS, "alpha": STEP_SIZE, "steps": steps, "random_start": True}
    margin = torchattacks.UPGD(model, loss="margin", decay=0, **settings)
    return [torchattacks.PGD(model, **settings), margin]


def worst_case(model, images, attacks):
    """The share of images that neither attack breaks."""
    device = next(model.parameters()).device
    standing = []
    for x, y in zip(images.images.split(256), images.labels.split(256), strict=True):
        x, y = x.to(device) / 255, y.to(device)
        attacked = [x, *(attack(x, y) for attack in attacks)]
        with torch.no_grad():
            standing.append(torch.stack([model(each).argmax(1) == y for each in attacked]).all(0))
    return torch.cat(standing).float().mean().item()
