"""Finds the best move in a chess position, with one task for each legal move.

Needs python-chess, and on each worker a UCI engine such as Debian's stockfish.
"""

import argparse
import os
import shutil
import sys

import chess
import chess.engine

from gridnet import GridnetError
from gridnet.bag import Executor


def judge(fen, move, engine, depth):
    """What `move` is worth to the side that plays it, and the line that would follow."""
    board = chess.Board(fen)
    if not (program := shutil.which(engine, path=f"{os.environ['PATH']}:/usr/games")):
        raise FileNotFoundError(f"a worker has no {engine}: install it, or name another with --engine")
    with chess.engine.SimpleEngine.popen_uci(program, timeout=60) as player:
        found = player.analyse(board, chess.engine.Limit(depth=depth), root_moves=[move])
    return found["score"].relative, board.variation_san(found["pv"])


def describe(score):
    if score.is_mate():
        return f"mate in {score.mate()}" if score.mate() > 0 else f"mated in {-score.mate()}"
    return f"{score.score() / 100:+.2f}"


def position(fen):
    board = chess.Board(fen)
    if not board.is_valid() or not any(board.legal_moves):
        raise argparse.ArgumentTypeError("that position is impossible, or its game is over")
    return board


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("board", metavar="FEN", type=position)
parser.add_argument("--pool", help="whose workers to use; by default this machine's cores")
parser.add_argument("--engine", default="stockfish")
parser.add_argument("--depth", type=int, default=14, help="in half moves")
options = parser.parse_args()

try:
    with Executor(options.pool, repeatable=True) as executor:
        fen, moves = options.board.fen(), options.board.legal_moves
        futures = [executor.submit(judge, fen, move, options.engine, options.depth) for move in moves]
        verdicts = sorted((future.result() for future in futures), reverse=True)
except (GridnetError, OSError) as error:
    sys.exit(str(error))
for score, line in verdicts[:5]:
    print(f"{describe(score):>10}  {line}")
