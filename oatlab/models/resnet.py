"""ResNet-18 (He et al., 2016), with a stem that suits the size of the images."""

from torch import Tensor, nn

from oatlab.models.normalise import normaliser
from oatlab.models.small import conv_norm


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            *conv_norm(inputs, outputs, stride),
            nn.ReLU(inplace=True),
            *conv_norm(outputs, outputs, 1),
        )
        reshapes = stride != 1 or inputs != outputs
        self.shortcut = nn.Sequential(*(conv_norm(inputs, outputs, stride, 1) if reshapes else []))

    def forward(self, x: Tensor) -> Tensor:
        return (self.residual(x) + self.shortcut(x)).relu_()


class ResNet18(nn.Module):
    """The stem keeps the size of 32 px images, halves 64 px ones, and quarters larger ones."""

    def __init__(
        self, classes: int = 10, shape: tuple[int, ...] = (3, 32, 32), normalise: str = "centre"
    ) -> None:
        super().__init__()
        channels, size = shape[0], min(shape[1:])
        if size <= 96:
            layers = [*conv_norm(channels, 64, 1 if size <= 48 else 2), nn.ReLU(inplace=True)]
        else:
            layers = [*conv_norm(channels, 64, 2, 7), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
        inputs = 64
        for outputs, stride in ((64, 1), (128, 2), (256, 2), (512, 2)):
            layers += [Block(inputs, outputs, stride), Block(outputs, outputs, 1)]
            inputs = outputs
        self.normalise = normaliser(normalise)
        self.features = nn.Sequential(*layers)
        self.classifier = nn.Linear(inputs, classes)

    def forward(self, images: Tensor) -> Tensor:
        features = self.features(self.normalise(images))
        return self.classifier(features.mean((2, 3)))
