"""The class-size network: it trains adversarially on a laptop in about a minute."""

from torch import Tensor, nn

from oatlab.models.normalise import normaliser


def conv_norm(inputs: int, outputs: int, stride: int, kernel: int = 3) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


class SmallNet(nn.Module):
    """Five 3×3 convolutions with BatchNorm, an average over the image, and a linear layer."""

    def __init__(
        self,
        classes: int = 10,
        shape: tuple[int, ...] = (3, 32, 32),
        width: int = 16,
        normalise: str = "centre",
    ) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        inputs = shape[0]
        for multiple, stride in ((1, 2), (2, 2), (2, 1), (4, 2), (4, 1)):
            layers += [*conv_norm(inputs, multiple * width, stride), nn.ReLU(inplace=True)]
            inputs = multiple * width
        self.normalise = normaliser(normalise)
        self.features = nn.Sequential(*layers)
        self.classifier = nn.Linear(inputs, classes)

    def forward(self, images: Tensor) -> Tensor:
        features = self.features(self.normalise(images))
        return self.classifier(features.mean((2, 3)))
