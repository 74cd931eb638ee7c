"""`zsd install-gensim`: build the library that reads binary word vectors."""

from argparse import Namespace

from zsd.commands.output import CommandOutput
from zsd.embeddings.gensim_installer import GENSIM_VERSION, install_gensim


def run(args: Namespace) -> CommandOutput:
    install_gensim()
    return CommandOutput({"gensim": GENSIM_VERSION}, f"Installed gensim {GENSIM_VERSION}.")
