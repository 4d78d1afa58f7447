"""A history, indexed in a temporary file.

A pod's length shows only at its end, and a list of pods is in no order of time. So all is read
before anything is played, and memory would otherwise grow with the history's length.
"""

import math
import sqlite3
from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec

from berth.model.kinds import ALL, Kind
from berth.model.pod import Lifetime
from berth.offline.history.lives import Life
from berth.offline.input.document import Document, Json
from berth.offline.input.inventory import Name

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA temp_store = FILE;
CREATE TABLE manifests (id INTEGER PRIMARY KEY, body, place);
CREATE TABLE pods (
    uid PRIMARY KEY, life, manifest, namespace, slot, owner, gang, is_daemon, arrived, first_seen,
    last_seen, ended, length, may_be_replaced, framework_run, replacement, is_replacement, follows
) WITHOUT ROWID;
CREATE TABLE versions (kind, namespace, name, seen, is_gone, manifest);
CREATE INDEX by_name ON versions (kind, namespace, name, seen);
"""
_INDEXES = """
CREATE INDEX by_slot ON pods (slot, is_replacement, first_seen);
CREATE INDEX by_owner ON pods (owner, arrived) WHERE owner != '';
CREATE INDEX by_gang ON pods (gang, arrived) WHERE gang != '';
CREATE INDEX by_first ON pods (follows, arrived) WHERE follows NOT NULL;
"""
# A job's next stage is made within this time of the last one's end.
_NEXT_STAGE_SECONDS = 60
_KINDS = {str(each): each for each in ALL}

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(dict).decode
_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(Life).decode


class Version(NamedTuple):
    """An object as it was from a time on."""

    seen: float
    kind: Kind
    name: Name
    is_gone: bool
    document: Document


class Members(NamedTuple):
    """What the history shows of the pods of one controller or PodGroup."""

    most_at_once: int
    last_arrival: float
    done_before: int
    """How many had done their work before the time that was asked about."""


class History:
    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)
        self.end = -math.inf
        """The latest time in it."""
        self.recordings: list[float] = []
        """When each recording in it started."""

    def close(self) -> None:
        self._db.close()

    # Filling it

    def life_of(self, uid: str) -> Life | None:
        row = self._db.execute("SELECT life FROM pods WHERE uid = ?", [uid]).fetchone()
        return _unpack(row[0]) if row else None

    def put_pod(self, life: Life, document: Document | None) -> None:
        """Without a `document`, the pod keeps the manifest that it has."""
        row = self._db.execute("SELECT manifest FROM pods WHERE uid = ?", [life.uid]).fetchone()
        manifest = self._store(document, row and row[0]) if document else row[0]
        is_whole = life.is_task and life.stopped == math.inf and life.finished < math.inf
        values = (
            *(life.uid, _pack(life), manifest, life.namespace, life.slot, life.owner, life.group),
            *(life.lifetime >= Lifetime.DAEMON, life.arrived, life.first_seen, life.last_seen),
            min(life.stopped, life.ended),
            max(life.finished - life.started, 0) if is_whole and life.started < math.inf else None,
            life.may_be_replaced,
            life.framework_run,
        )
        self._db.execute(f"REPLACE INTO pods VALUES ({'?, ' * len(values)}NULL, 0, NULL)", values)
        self.end = max(self.end, life.latest)

    def put_version(self, version: Version) -> None:
        seen, kind, name, is_gone, document = version
        values = str(kind), *name, seen, is_gone, self._store(document, None)
        self._db.execute("INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?)", values)
        self.end = max(self.end, seen)

    def finish(self) -> None:
        self._db.executescript(_INDEXES)
        for start in sorted(self.recordings)[1:]:
            self._end_what_is_missing(start)
        self._link_replacements()
        self._link_late_members()

    def _store(self, document: Document, over: int | None) -> int | None:
        values = over, _encode(document.body), document.place.encode(errors="replace")
        return self._db.execute("REPLACE INTO manifests VALUES (?, ?, ?)", values).lastrowid

    def _end_what_is_missing(self, start: float) -> None:
        """A recording lists all that exists, so what it lacks went after the one before it."""
        recorded = "BETWEEN 0 AND ? - 1e-4"
        query = f"SELECT life FROM pods WHERE ended = ? AND last_seen {recorded}"
        for (packed,) in self._db.execute(query, [math.inf, start]).fetchall():
            life = _unpack(packed)
            life.stopped = life.gone = start
            self.put_pod(life, None)
        self._db.execute(
            "INSERT INTO versions SELECT kind, namespace, name, ?, 1, manifest FROM"
            " (SELECT *, max(seen) FROM versions WHERE seen <= ? GROUP BY kind, namespace, name)"
            f" WHERE NOT is_gone AND seen {recorded}",
            [start] * 3,
        )

    def _link_replacements(self) -> None:
        """A replay evicts and replaces by itself, so a victim and its replacement are one pod."""
        self._db.execute(
            "CREATE TABLE victims AS SELECT uid, life FROM pods WHERE may_be_replaced"
            " ORDER BY ended, uid"
        )
        for uid, packed in self._db.execute("SELECT * FROM victims ORDER BY rowid"):
            life = _unpack(packed)
            since = life.stopped if life.last_seen > 0 else life.stopped - 1
            found = self._db.execute(
                "SELECT uid FROM pods WHERE slot = ? AND is_replacement = 0"
                " AND first_seen >= ? AND first_seen > ? ORDER BY first_seen, uid LIMIT 1",
                [life.slot, since, life.first_seen],
            ).fetchone()
            if found:
                self._db.execute("UPDATE pods SET is_replacement = 1 WHERE uid = ?", found)
                self._db.execute("UPDATE pods SET replacement = ? WHERE uid = ?", [*found, uid])

    def _link_late_members(self) -> None:
        """A pod that a framework made only once its gang had started follows that gang's first."""
        self._db.execute(
            "CREATE TABLE members AS SELECT life FROM pods WHERE framework_run != ''"
            " AND NOT is_replacement ORDER BY framework_run, arrived, uid"
        )
        first: Life | None = None
        ends = -math.inf
        for (packed,) in self._db.execute("SELECT life FROM members ORDER BY rowid"):
            life = _unpack(packed)
            is_new = first is None or first.framework_run != life.framework_run
            if first is None or is_new or life.arrived >= ends:
                first, ends = life, -math.inf
            elif life.is_late_after(first):
                self._db.execute("UPDATE pods SET follows = ? WHERE uid = ?", [first.uid, life.uid])
            ends = max(ends, min(life.stopped, life.ended) + _NEXT_STAGE_SECONDS * life.is_task)

    # Its pods

    def pod_count(self) -> int:
        return int(self._one("SELECT count(*) FROM pods WHERE NOT is_replacement"))

    def first_arrival(self) -> float:
        return self._one("SELECT arrived FROM pods ORDER BY is_daemon, arrived LIMIT 1")

    def last_seen_before(self, time: float, at_least: float) -> float:
        query = "SELECT max(last_seen) FROM pods WHERE last_seen < ?"
        return max(self._db.execute(query, [time]).fetchone()[0] or at_least, at_least)

    def median_length(self) -> float | None:
        """That of the pods that ran to their end."""
        middle = int(self._one("SELECT count(length) FROM pods")) // 2
        query = "SELECT length FROM pods WHERE length NOT NULL ORDER BY length LIMIT 1 OFFSET ?"
        row = self._db.execute(query, [middle]).fetchone()
        return float(row[0]) if row else None

    def chains(self, follows: str | None = None) -> Iterator[tuple[list[Life], Document]]:
        """Yields each pod with those that replaced it in turn, in the order of their arrival.

        They are the late members that follow the pod with this UID, or else all that follow none.
        """
        columns = "SELECT life, replacement, manifest FROM pods"
        which = "follows = ?" if follows else "follows IS ? AND NOT is_replacement"
        query = f"{columns} WHERE {which} ORDER BY arrived, uid"
        # After an error this outlives the database, and closing the cursor would then raise.
        for packed, replacement, manifest in self._db.execute(query, [follows]):
            chain = [_unpack(packed)]
            while replacement:
                row = self._db.execute(f"{columns} WHERE uid = ?", [replacement]).fetchone()
                chain.append(_unpack(row[0]))
                replacement = row[1]
            yield chain, self._document(manifest)

    def daemons(self) -> list[Document]:
        """Returns one pod of each DaemonSet that has some at the end."""
        query = "SELECT min(manifest) FROM pods WHERE is_daemon AND ended = ? GROUP BY owner"
        return [self._document(row[0]) for row in self._db.execute(query, [math.inf]).fetchall()]

    def namespaces(self, most: int) -> list[str]:
        query = "SELECT DISTINCT namespace FROM pods ORDER BY namespace LIMIT ?"
        return [row[0] for row in self._db.execute(query, [most])]

    def members(self, column: str, value: str, time: float) -> Members:
        """`column` is owner or gang."""
        own = f"FROM pods WHERE {column} = :value AND {column} != ''"
        row = self._db.execute(
            "SELECT (SELECT max(alive) FROM (SELECT sum(step) OVER (ORDER BY time, step) AS alive"
            f" FROM (SELECT arrived AS time, 1 AS step {own} UNION ALL SELECT ended, -1 {own}))),"
            f" max(arrived), sum(length NOT NULL AND ended < :time) {own}",
            {"value": value, "time": time},
        ).fetchone()
        return Members(max(row[0], 1), row[1], row[2])

    # Its other objects

    def versions(self, kinds: Collection[Kind]) -> Iterator[Version]:
        """Yields every version of these kinds' objects, in the order of time."""
        among = ", ".join("?" * len(kinds))
        query = f"SELECT * FROM versions WHERE kind IN ({among}) ORDER BY seen, rowid"
        yield from map(self._version, self._db.execute(query, list(map(str, kinds))))

    def latest(self, kind: Kind, most: int) -> list[Version]:
        """Returns the last version of a kind's objects, of those that changed last."""
        query = (
            "SELECT *, max(seen) FROM versions WHERE kind = ? GROUP BY namespace, name"
            " ORDER BY is_gone, seen DESC, namespace, name LIMIT ?"
        )
        return [self._version(row[:-1]) for row in self._db.execute(query, [str(kind), most])]

    def as_of(self, kind: Kind, name: Name, time: float) -> Document | None:
        """Returns the object as it was then, or else its next version, or else its last."""
        query = (
            "SELECT is_gone, manifest FROM versions WHERE kind = ? AND namespace = ? AND name = ?"
        )
        values = [str(kind), *name, time]
        last = f"{query} AND seen <= ? ORDER BY seen DESC, rowid DESC LIMIT 1"
        row = self._db.execute(last, values).fetchone()
        if row is None or row[0]:
            following = f"{query} AND seen > ? ORDER BY seen LIMIT 1"
            row = self._db.execute(following, values).fetchone() or row
        return self._document(row[1]) if row else None

    def _version(self, row: tuple[str, str, str, float, int, int]) -> Version:
        kind, space, name, seen, is_gone, manifest = row
        return Version(seen, _KINDS[kind], (space, name), bool(is_gone), self._document(manifest))

    def _document(self, manifest: int) -> Document:
        query = "SELECT body, place FROM manifests WHERE id = ?"
        encoded, place = self._db.execute(query, [manifest]).fetchone()
        body: Json = _decode(encoded)
        return Document(body, place.decode())

    def _one(self, query: str) -> float:
        return float(self._db.execute(query).fetchone()[0])
