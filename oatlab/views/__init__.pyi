from .panel import live as live
from .sliders import Choice as Choice
from .sliders import Slider as Slider
from .sliders import explore as explore
from .style import figure as figure
