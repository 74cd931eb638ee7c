"""Resolving a class name to words in the vocabulary of a vector file."""

from collections.abc import Iterable, Iterator, Sequence

from zsd.structures.class_names import VOC_TO_COCO, normalize_name, split_words
from zsd.utils.errors import InputError, format_suggestion

_COCO_TO_VOC = {coco_name: voc_name for voc_name, coco_name in VOC_TO_COCO.items()}
_SYNONYMS = {
    normalize_name(name): synonym for name, synonym in (VOC_TO_COCO | _COCO_TO_VOC).items()
}
# Almost any typo is a concatenation of two rare tokens of a large vocabulary, so both parts of a
# compound must be among the most frequent words. Vector files are sorted by frequency.
_COMMON_WORD_COUNT = 30_000
_MIN_COMPOUND_PART_LENGTH = 3
_MAX_SUGGESTION_WORD_COUNT = 100_000


def collect_lookup_keys(names: Iterable[str]) -> set[str]:
    """Return the `normalize_name` key of every word that `resolve_names` may use for `names`."""
    words = []
    for name in names:
        for variant in _list_name_variants(name):
            words.append(variant)
            words.extend(split_words(variant))
            for parts in _list_compound_splits(variant):
                words.extend(parts)
    return {normalize_name(word) for word in words}


def resolve_names(
    names: Sequence[str],
    vocabulary: Sequence[str],
    error_context: str,
    optional_names: Sequence[str] = (),
) -> dict[str, list[str]]:
    """Map each of `names` to the words of `vocabulary` whose mean is its vector.

    The first rule that matches applies:

    1. the name, exactly or else ignoring case and separators;
    2. its VOC or COCO synonym;
    3. each of its words;
    4. two common words of which it is a compound.

    Only rule 1 applies to `optional_names`, and those that do not match are omitted.
    """
    index = _VocabularyIndex(vocabulary, collect_lookup_keys([*names, *optional_names]))
    words_by_name = {}
    for name in names:
        words = next(filter(None, _apply_rules(name, index)), None)
        if words is None:
            suggestion = format_suggestion(name, vocabulary[:_MAX_SUGGESTION_WORD_COUNT])
            raise InputError(f"{error_context}: no vector for the class {name!r}. {suggestion}")
        words_by_name[name] = words
    for name in optional_names:
        words = index.find_words([name])
        if words:
            words_by_name[name] = words
    return words_by_name


class _VocabularyIndex:
    """The spellings in `vocabulary` of each of `lookup_keys`, with their frequency ranks."""

    def __init__(self, vocabulary: Sequence[str], lookup_keys: set[str]) -> None:
        self._ranks_by_key: dict[str, dict[str, int]] = {}  # key: {spelling: rank}
        for rank, word in enumerate(vocabulary):
            key = normalize_name(word)
            if key in lookup_keys:
                self._ranks_by_key.setdefault(key, {}).setdefault(word, rank)

    def find_words(self, words: Sequence[str], rank_limit: int | None = None) -> list[str]:
        """Return the vocabulary's spelling of each of `words`, or [] if any is missing.

        If `rank_limit` is given, only that many of the most frequent words are searched.
        """
        spellings = []
        for word in words:
            spelling = self._find_spelling(word, rank_limit)
            if spelling is None:
                return []
            spellings.append(spelling)
        return spellings

    def _find_spelling(self, word: str, rank_limit: int | None) -> str | None:
        ranks = self._ranks_by_key.get(normalize_name(word), {})
        spellings = [
            spelling for spelling, rank in ranks.items() if rank_limit is None or rank < rank_limit
        ]
        underscored = "_".join(split_words(word))
        for preferred_spelling in (word, underscored, underscored.lower()):
            if preferred_spelling in spellings:
                return preferred_spelling
        return spellings[0] if spellings else None


def _apply_rules(name: str, index: _VocabularyIndex) -> Iterator[list[str]]:
    """Yield the result of each lookup for `name` in order of priority, with [] for no match."""
    variants = _list_name_variants(name)
    for variant in variants:
        yield index.find_words([variant])
    for variant in variants:
        yield index.find_words(split_words(variant))
    for parts in _list_compound_splits(name):
        yield index.find_words(parts, _COMMON_WORD_COUNT)


def _list_name_variants(name: str) -> list[str]:
    """Return `name`, followed by its VOC or COCO synonym if it has one."""
    synonym = _SYNONYMS.get(normalize_name(name))
    return [name] if synonym is None else [name, synonym]


def _list_compound_splits(name: str) -> list[list[str]]:
    """Return every split of an alphabetic `name` into two parts, the most balanced first."""
    if not name.isalpha():
        return []
    offsets = range(_MIN_COMPOUND_PART_LENGTH, len(name) - _MIN_COMPOUND_PART_LENGTH + 1)
    sorted_offsets = sorted(offsets, key=lambda offset: abs(2 * offset - len(name)))
    return [[name[:offset], name[offset:]] for offset in sorted_offsets]
