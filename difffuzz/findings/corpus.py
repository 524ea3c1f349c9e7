"""A folder of entries, one JSON file each. They are data: nothing in them is evaluated, imported or started."""

import contextlib
import functools
import os
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from difffuzz.case.operator import Catalogue
from difffuzz.errors import InputError, choose
from difffuzz.findings.codec import decode, decode_unchecked, encode
from difffuzz.findings.entry import Entry
from difffuzz.findings.sameness import can_be_merged, in_its_group, is_the_same_bug, under_a_free_id, with_suffix
from difffuzz.operators.catalogue import BUILT_IN

MOST_BYTES = 32 * 2**20
_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "known" if (_PACKAGE / "known").is_dir() else _PACKAGE.parent / "corpus"


def read(path: Path, catalogue: Catalogue = BUILT_IN) -> Entry:
    """Read an entry's file. Raises InputError, with the path and the reason."""
    try:
        status = path.stat()
        if status.st_size > MOST_BYTES or not stat.S_ISREG(status.st_mode):
            raise ValueError(f"it is not a file of at most {MOST_BYTES >> 20} MiB")
        return decode(path.read_bytes().decode("utf-8-sig"), catalogue)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the entry {path}: {error}") from None


def write(path: Path, entry: Entry, overwrite: bool) -> bool:
    """Write an entry atomically, and say whether it was. Without `overwrite` a file that is there stays."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("w", encoding="utf-8") as file:
            file.write(encode(entry))
            file.flush()
            os.fsync(file.fileno())
        (os.replace if overwrite else _create)(draft, path)
    except FileExistsError:
        return False
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)
    return True


def _create(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)
    except OSError:  # Some file systems have no hard links. There the name is claimed first.
        path.touch(exist_ok=False)
        os.replace(draft, path)


@dataclass
class Corpus:
    folder: Path
    catalogue: Catalogue = field(default_factory=lambda: BUILT_IN)
    entries: dict[str, Entry] = field(default_factory=dict)
    paths: dict[str, Path] = field(default_factory=dict)
    damaged: list[str] = field(default_factory=list)  # A message for each file that could not be read.
    unsaved: list[str] = field(default_factory=list)  # The same for each that `keep` could not write.

    def load(self, paths: Iterable[Path]) -> list[Entry]:
        """Add these files' entries, and return them. A file that cannot be read is noted in `damaged`."""
        loaded: dict[str, Entry] = {}
        for path in paths:
            try:
                entry = read(path, self.catalogue)
            except InputError as error:
                self.damaged.append(str(error))
                continue
            self._hold(entry, path, loaded)
        return list(loaded.values())

    def _hold(self, entry: Entry, path: Path, beside: dict[str, Entry]) -> None:
        """Hold an entry, and add it to those `beside` it. It gets a suffix if another of those has its id."""
        while beside.setdefault(entry.id, entry) != entry:
            entry = with_suffix(entry)
        self.entries[entry.id], self.paths[entry.id] = entry, path

    def select(self, names: Iterable[str]) -> list[Entry]:
        """Return the entries that ids, groups, files or folders name."""
        chosen: dict[str, Entry] = {}
        own = replace(self, entries=dict(self.entries), paths=dict(self.paths))
        for name in names:
            path = Path(name.strip())
            wanted = name.strip().lower()
            source = own
            matches = [entry for entry in own.entries.values() if wanted in (entry.id.lower(), entry.group.lower())]
            if not matches and (os.path.exists(path) or path.suffix.lower() == ".json"):
                source = replace(self, entries={}, paths={})
                matches = source.load(_files(path) if path.is_dir() else [path])
            elif not matches and not any(f"{os.sep}{path}.json".lower() in message.lower() for message in self.damaged):
                matches = [own.entries[choose(name, own.entries, f"entry in {self.folder}:")]]
            for entry in matches:
                self._hold(entry, source.paths[entry.id], chosen)
        return list(chosen.values())

    def prepare(self) -> None:
        """Fail now if findings could not be saved later."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()
        except OSError as error:
            raise InputError(f"cannot write to the folder {self.folder}: {error.strerror}") from None

    def add(self, entry: Entry) -> Entry:
        """Save a new entry, and return it. It gets a suffix if another run has saved another bug under its id."""
        while not (write(self._path_for(entry), entry, overwrite=False) or self._is_saved(entry)):
            entry = under_a_free_id(with_suffix(entry), self.entries)
        self.entries[entry.id], self.paths[entry.id] = entry, self._path_for(entry)
        return entry

    def _is_saved(self, entry: Entry) -> bool:
        """Say whether the file that has an entry's name holds that bug."""
        try:
            return is_the_same_bug(read(self._path_for(entry), self.catalogue), entry, self.catalogue)
        except InputError:
            return False

    def keep(self, entry: Entry) -> Entry:
        """Add or update an entry, and return it. If it cannot be written, it is still held, so that reports have it."""
        try:
            if entry.id not in self.entries:
                return self.add(entry)
            self.update(entry)
        except InputError as error:
            self.unsaved.append(str(error))
            self.entries[entry.id] = entry
            self.paths.setdefault(entry.id, self._path_for(entry))
        return entry

    def _path_for(self, entry: Entry) -> Path:
        return self.folder / f"{entry.id}.json"

    def place_for(self, entry: Entry, is_same: Callable[[Entry, Entry, Catalogue], bool] = is_the_same_bug) -> Entry:
        """Return the corpus's own entry of this bug, or else this one as it is to be added. Another may have its id."""
        while kept := self.entries.get(entry.id):
            if is_same(kept, entry, self.catalogue):
                return kept
            entry = with_suffix(entry)
        return in_its_group(entry, self.entries.values())

    def absorb(self, other: "Corpus") -> list[Entry]:
        """Copy in the bugs that this corpus lacks, and take over the other's acceptances. Returns what is new."""
        self.damaged += other.damaged
        before = set(self.entries)
        for entry in other.entries.values():
            kept = self.place_for(entry, can_be_merged)
            if kept.id not in self.entries:
                self.add(kept)
            elif entry.status == "accepted" and kept.status == "open":
                self.update(replace(entry, id=kept.id))
        return [entry for key, entry in self.entries.items() if key not in before]

    def update(self, entry: Entry) -> None:
        write(self.paths[entry.id], entry, overwrite=True)
        self.entries[entry.id] = entry

    def remove(self, entry: Entry) -> None:
        self.paths.pop(entry.id).unlink(missing_ok=True)
        del self.entries[entry.id]


def _files(folder: Path) -> Iterator[Path]:
    return (path for path in sorted(folder.glob("*.[jJ][sS][oO][nN]"), key=str) if not path.name.startswith("."))


def open_corpus(folder: Path, catalogue: Catalogue = BUILT_IN, only: str = "") -> Corpus:
    """Read a folder's entries. A folder that does not exist is an empty corpus.

    If the file named after `only` holds the entry with that id, no other is read.
    """
    if folder.is_file():
        raise InputError(f"the corpus {folder} is a file, not a folder")
    corpus, files = Corpus(folder, catalogue), list(_files(folder))
    corpus.load(path for path in files if path.stem == only)
    if only not in corpus.entries:
        corpus.load(path for path in files if path.stem != only)
    return corpus


@functools.cache
def shipped() -> Mapping[str, Entry]:
    """Return the upstream bugs that come with difffuzz. The tests check their cases, so that no command has to."""
    entries = []
    for path in _files(SHIPPED):
        with contextlib.suppress(OSError, ValueError):  # In a checkout the folder is a corpus too, and may be damaged.
            entries.append(decode_unchecked(path.read_text("utf-8-sig")))
    return {entry.id: entry for entry in entries if entry.status == "accepted"}
