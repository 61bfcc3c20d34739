"""A generated image set with a planted shortcut: the theory's two kinds of feature, in pixels.

The class is a shape. Each class also has a faint texture, which predicts the label
perfectly and is far easier to learn. OOD images are other shapes under any class's texture.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from oatlab import seeds
from oatlab.data.sets import Dataset, ImageSet
from oatlab.messages import UserError

SIZE = 16
STRENGTH = 4 / 255

# Each shape says which points (x, y) lie inside it, in units of its radius.
Shape = Callable[[Tensor, Tensor], Tensor]
TARGET: dict[str, Shape] = {
    "square": lambda x, y: torch.maximum(x.abs(), y.abs()) < 0.85,
    "ring": lambda x, y: (x.hypot(y) < 1) & (x.hypot(y) > 0.55),
    "triangle": lambda x, y: (x.abs() < (y + 1) / 2) & (y < 1),
    "plus": lambda x, y: (torch.minimum(x.abs(), y.abs()) < 0.3) & (x.hypot(y) < 1.1),
}
OTHER: dict[str, Shape] = {
    "bar": lambda x, y: (x.abs() < 1) & (y.abs() < 0.3),
    "slash": lambda x, y: ((x + y).abs() < 0.45) & (x.hypot(y) < 1.2),
    "corner": lambda x, y: (torch.maximum(x.abs(), y.abs()) < 1) & ((x < -0.4) | (y > 0.4)),
    "dots": lambda x, y: (x.abs() - 0.65).hypot(y) < 0.4,
}


def shapes(texture: str = "kept") -> Dataset:
    """The target: 2,500 training and 1,000 test images.

    Training images always carry their class's texture. On the test images it is "kept",
    "removed", or "swapped" for the next class's; they are otherwise the same images.
    """
    if texture not in ("kept", "removed", "swapped"):
        raise UserError(f"texture must be kept, removed or swapped, not {texture!r}.")
    train, train_labels = _draw(TARGET, 2500, "train")
    test, test_labels = _draw(TARGET, 1000, "test")
    if texture != "removed":
        shown = (test_labels + 1) % len(TARGET) if texture == "swapped" else test_labels
        test += textures()[shown]
    return Dataset(
        ImageSet(_to_bytes(train + textures()[train_labels]), train_labels),
        ImageSet(_to_bytes(test), test_labels),
        tuple(TARGET),
        name="planted",
        catalogued=True,
    )


def other_shapes(shared: float = 1.0) -> Dataset:
    """2,000 OOD images, of which the fraction `shared` carries a random class's texture."""
    if not 0 <= shared <= 1:
        raise UserError(f"shared is a fraction of the images, from 0 to 1, not {shared!r}.")
    images, _ = _draw(OTHER, 2000, "ood")
    count = round(shared * len(images))
    choice = torch.randint(len(TARGET), (len(images),), generator=seeds.generator("planted", "q"))
    images[:count] += textures()[choice[:count]]
    return Dataset(ImageSet(_to_bytes(images)), None, (), name="planted-ood", catalogued=True)


def textures() -> Tensor:
    """One pattern of ±4/255 a class: a random 4×4 tile, repeated over the image."""
    generator = seeds.generator("planted", "textures")
    tiles = torch.randint(2, (len(TARGET), 3, 4, 4), generator=generator) * 2 - 1
    return STRENGTH * tiles.repeat(1, 1, SIZE // 4, SIZE // 4)


def _draw(kinds: dict[str, Shape], count: int, part: str) -> tuple[Tensor, Tensor]:
    """Shapes of random place, size, tilt and colour on a random ground, and which each is."""
    generator = seeds.generator("planted", part)

    def between(low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(count, *shape, generator=generator)

    pixels = torch.arange(SIZE) - (SIZE - 1) / 2
    radius, tilt = between(3.5, 5.5, 1, 1), between(-0.3, 0.3, 1, 1)
    across = (pixels[None, None, :] - between(-2.5, 2.5, 1, 1)) / radius
    down = (pixels[None, :, None] - between(-2.5, 2.5, 1, 1)) / radius
    x, y = across * tilt.cos() - down * tilt.sin(), across * tilt.sin() + down * tilt.cos()

    labels = torch.arange(count) % len(kinds)
    inside = torch.stack([shape(x, y) for shape in kinds.values()])[labels, torch.arange(count)]
    ground = between(0.35, 0.65, 3, 1, 1)
    contrast = between(0.08, 0.28, 3, 1, 1) * between(-1, 1, 1, 1, 1).sign()
    return ground + contrast * inside[:, None] + between(-0.02, 0.02, 3, SIZE, SIZE), labels


def _to_bytes(images: Tensor) -> Tensor:
    return (images.clamp(0, 1) * 255).round().to(torch.uint8)
