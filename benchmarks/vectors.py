"""The `vectors` job: reading class vectors from a text file, which gensim must load in full."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.synthetic_data import write_word_vectors
from benchmarks.timing import Timing, run_python, time_repeated_calls
from zsd.embeddings.gensim_installer import require_gensim
from zsd.structures.class_names import VOC_CLASSES
from zsd.utils.files import Array

_WORD_COUNTS = (10_000, 400_000)

_GENSIM_SCRIPT = """
import json, sys
from gensim.models import KeyedVectors
model = KeyedVectors.load_word2vec_format(sys.argv[1])
print(json.dumps({name: model[name].tolist() for name in sys.argv[2].split(",")}))
"""


def time_vectors(temporary_directory: Path) -> Iterator[Timing]:
    """Time `zsd embed` and gensim as whole processes, and check that their vectors are equal."""
    require_gensim("the `vectors` job")
    path = temporary_directory / "words.txt"
    class_list = ",".join(VOC_CLASSES)
    for word_count in _WORD_COUNTS:
        write_word_vectors(path, word_count)
        seconds, vectors = _time_process(
            "-m", "zsd", "embed", "--json", path, "--classes", class_list
        )
        peer_seconds, peer_vectors = _time_process("-c", _GENSIM_SCRIPT, path, class_list)
        np.testing.assert_allclose(vectors, peer_vectors, atol=1e-6)
        job = f"{len(VOC_CLASSES)} class vectors from {word_count} words (command line)"
        yield Timing(job, seconds, "gensim loading the file", peer_seconds)


def _time_process(*arguments: object) -> tuple[float, Array]:
    """Run the interpreter with `arguments`, and return the seconds and the vectors it prints."""
    seconds, output = time_repeated_calls(partial(run_python, *arguments))
    return seconds, np.array(list(json.loads(output).values()))
