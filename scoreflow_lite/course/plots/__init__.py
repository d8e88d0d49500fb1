"""The lessons' figures: charts by matplotlib, text and tables as HTML, and diagrams from SVG files."""

# ruff: noqa: F403
from .comparisons import *
from .diagrams import *
from .learning import *
from .sampling import *
from .scores import *
from .searches import *
from .traces import *
from .views import slider as slider
