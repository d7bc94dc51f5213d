"""Hierarchical master-worker: a master, a sub-master per site, and workers, arranged and repaired for you."""

from gridnet.tree.arrangement import run
from gridnet.tree.children import Children
from gridnet.tree.node import Node
from gridnet.tree.parent import Parent

__all__ = ["Children", "Node", "Parent", "run"]
