"""What a round is told of the tables that it may query. It blocks."""

from gembridge.analysis.investigation.prompts import Prompter
from gembridge.analysis.investigation.room import Room
from gembridge.corpus.lookups.finder import Finder
from gembridge.corpus.lookups.values import LookupResult
from gembridge.models.tokens import Tally

_PROFILES_SHARE = 0.15


def tables_digest(prompter: Prompter, finder: Finder, room: Room) -> LookupResult | None:
    from gembridge.corpus.lookups.profiles import profiles, tables_among

    if not (database := finder.database).catalogue:
        return None
    names = LookupResult(database.names)
    tables = tables_among(finder, range(len(finder.labels)))
    tokens = min(int(_PROFILES_SHARE * room.limit), room.left // 2)
    choices = [names.followed_by(profiles(database, tables, tokens)), names] if tables else [names]
    return next((one for one in choices if room.take(Tally.of(prompter.digest(one.summary)))), None)
