from . import inference as inference
from . import learning as learning
from .graph import Graph as Graph
from .graph import read_graph as read_graph
