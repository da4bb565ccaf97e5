from . import inference as inference
from . import learning as learning
from .estimators.default.regressor import GraphRegressor as GraphRegressor
from .graph import Graph as Graph
from .graph import read_features as read_features
from .graph import read_graph as read_graph
from .graph import read_nodes as read_nodes
from .graph import write_table as write_table
