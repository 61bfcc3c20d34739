"""Wide residual networks (Zagoruyko and Komodakis, 2016), in the layout that TRADES uses."""

from torch import Tensor, nn

from oatlab.models.normalise import normaliser
from oatlab.models.small import conv_norm


class WideBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.activate = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(inplace=True))
        self.residual = nn.Sequential(
            *conv_norm(inputs, outputs, stride),
            nn.ReLU(inplace=True),
            nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        )
        reshapes = stride != 1 or inputs != outputs
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if reshapes else None

    def forward(self, x: Tensor) -> Tensor:
        activated = self.activate(x)
        return self.residual(activated) + (x if self.shortcut is None else self.shortcut(activated))


class WideResNet(nn.Module):
    """WRN-`depth`-`factor`: three stages of (depth − 4) / 6 pre-activation blocks."""

    def __init__(
        self,
        classes: int = 10,
        shape: tuple[int, ...] = (3, 32, 32),
        depth: int = 34,
        factor: int = 10,
        normalise: str = "centre",
    ) -> None:
        super().__init__()
        inputs = 16
        self.normalise = normaliser(normalise)
        self.stem = nn.Conv2d(shape[0], inputs, 3, padding=1, bias=False)
        self.stages = nn.Sequential()
        for outputs, stride in ((16 * factor, 1), (32 * factor, 2), (64 * factor, 2)):
            rest = [WideBlock(outputs, outputs, 1) for _ in range((depth - 4) // 6 - 1)]
            self.stages.append(nn.Sequential(WideBlock(inputs, outputs, stride), *rest))
            inputs = outputs
        self.activate = nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(inplace=True))
        self.classifier = nn.Linear(inputs, classes)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, images: Tensor) -> Tensor:
        features = self.activate(self.stages(self.stem(self.normalise(images))))
        return self.classifier(features.mean((2, 3)))
