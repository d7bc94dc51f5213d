"""Counts the ways to put N queens on an N by N board with none attacking another."""

from gridnet.demo.queens.count import Count, count_queens
from gridnet.demo.queens.errors import QueensError

__all__ = ["Count", "QueensError", "count_queens"]
