from contextlib import ExitStack

import pytest

from gembridge.corpus.folder import CorpusFolder
from gembridge.intake.reading import read_policy
from gembridge.sources.locate.resolve import resolve
from gembridge.sources.read import list_inputs


class Searched:
    def __init__(self, folder, corpus, search):
        self.folder, self.corpus, self.search = folder, corpus, search
        self.labels = [document.label for document in corpus.documents]

    def text(self, passage):
        digest = self.corpus.documents[passage.document].text.digest
        return self.folder.texts.read(digest, passage.start, passage.end).decode()

    def paths(self, query):
        """Each once, the best first."""
        return list(dict.fromkeys(self.labels[passage.document] for passage in self.search.ranked(query)))

    def texts(self, query):
        return list(map(self.text, self.search.ranked(query)))


@pytest.fixture
def searched(world):
    """Writes files, and then reads and indexes them, or whatever is named."""
    with ExitStack() as stack:

        def searched(files, *names, check_cancelled=lambda: None, report=lambda progress: None):
            for name, content in files.items():
                world.write(name, content)
            settings = world.settings()
            folder, sources = CorpusFolder(settings), resolve(names or list(files), base=settings.cwd, roots=None)
            stack.enter_context(folder.in_use())
            corpus = folder.read(list_inputs(sources, read_policy(settings, None, 100)), lambda: None, lambda _: None)
            return Searched(folder, corpus, stack.enter_context(folder.finding(corpus, check_cancelled, report)).search)

        searched.end = stack.close
        yield searched
