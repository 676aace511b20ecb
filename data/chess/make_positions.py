"""Lets Stockfish play itself, and writes the positions with its scores as HDF5 shards."""

import argparse
import itertools
import random
from collections.abc import Iterator
from pathlib import Path

import chess
import chess.engine
import h5py
import numpy as np

SHARD_ROWS = [3500, 2900, 1600]
DEPTH = 6
RANDOM_OPENING_MOVES = 6
RANDOM_SHARE = 0.08
"""Of the later moves, so that there are mistakes to punish."""
LARGEST_SCORE = 2000

Position = tuple[tuple[int, ...], int]


def squares(board: chess.Board) -> tuple[int, ...]:
    """As the mover sees them, from their own back rank."""
    own = board if board.turn == chess.WHITE else board.mirror()
    pieces = map(own.piece_at, chess.SQUARES)
    return tuple(p.piece_type + (0 if p.color else 6) if p else 0 for p in pieces)


def positions(engine: chess.engine.SimpleEngine) -> Iterator[Position]:
    """Every fifth of each game, and none twice."""
    chance = random.Random(0)
    seen: set[tuple[int, ...]] = set()
    for game in itertools.count():
        board = chess.Board()
        while not board.is_game_over() and board.ply() < 140:
            found = engine.analyse(board, chess.engine.Limit(depth=DEPTH), game=game)
            score = found["score"].relative.score()
            if score is None or abs(score) > LARGEST_SCORE:
                break
            opening = board.ply() < RANDOM_OPENING_MOVES
            if not opening and (board.ply() + game) % 5 == 0 and squares(board) not in seen:
                seen.add(squares(board))
                yield squares(board), score
            at_random = opening or chance.random() < RANDOM_SHARE
            board.push(chance.choice(list(board.legal_moves)) if at_random else found["pv"][0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stockfish", help="the engine's program")
    with chess.engine.SimpleEngine.popen_uci(parser.parse_args().stockfish) as engine:
        stream = positions(engine)
        for number, rows in enumerate(SHARD_ROWS):
            boards, scores = zip(*itertools.islice(stream, rows), strict=True)
            with h5py.File(Path(__file__).parent / f"shard-{number:05}.h5", "w") as file:
                for name, values in (
                    ("boards", np.array(boards, np.int8).reshape(-1, 8, 8)),
                    ("evaluations", np.array(scores, np.int16)),
                ):
                    chunks = (256, *values.shape[1:])
                    file.create_dataset(
                        name, data=values, chunks=chunks, compression="gzip", track_times=False
                    )


if __name__ == "__main__":
    main()
