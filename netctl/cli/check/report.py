"""What a check has found, and its two printed forms."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from netctl.api.validation.findings import Finding
from netctl.base.text import printable
from netctl.cli.output import counted
from netctl.documents import Document, Fault

#: With this many errors, no further object is checked.
MAX_ERRORS = 10_000
_MAX_NAME = 256


class Note(NamedTuple):
    """A finding with its place in the files. One about a whole file names no object."""

    file: str
    line: int
    kind: str
    namespace: str
    name: str
    field: str
    reason: str
    message: str

    def text(self, level: str) -> str:
        """Give it as one line that begins `file:line:`, which editors and CI systems link."""
        title = "/".join(filter(None, (self.kind, self.namespace, self.name)))
        parts = (f"{self.file}:{self.line}", level, title, self.field, self.message)
        return printable(
            ": ".join(filter(None, parts)) + (f" [{self.reason}]" if self.reason else "")
        )


class Report:
    """What a check has to say. Only `findings`, the errors, make it fail."""

    def __init__(self, documents: list[Document], faults: list[Fault]) -> None:
        self.findings = [
            Note(f.file, f.line, "", "", "", "", "Unreadable", f.cause) for f in faults
        ]
        self.warnings: list[Note] = []
        self.skipped: list[Note] = []
        #: The changes that applying the files would cause, in order.
        self.planned: list[Note] = []
        #: The documents that some rule has looked at.
        self.checked: set[Document] = set()
        self._total = len(documents)

    def until_full(self, documents: Iterable[Document]) -> Iterator[Document]:
        """Yield documents to check, and stop once there are `MAX_ERRORS` errors."""
        for document in documents:
            if len(self.findings) >= MAX_ERRORS:
                self.skip(document, "", f"checking stopped after {MAX_ERRORS:,} errors")
                return
            yield document

    def find(self, document: Document, field: str, reason: str, message: str) -> None:
        """Record something that a cluster or a controller would refuse."""
        self.findings.append(_note(document, field, reason, message))

    def warn(self, document: Document, field: str, message: str) -> None:
        """Record something that would be accepted, but is probably not meant."""
        self.warnings.append(_note(document, field, "", message))

    def skip(self, document: Document, field: str, message: str) -> None:
        """Record a check that could not be made."""
        self.skipped.append(_note(document, field, "", message))

    def plan(self, document: Document, field: str, message: str) -> None:
        """Record the next change that applying the files would cause."""
        self.planned.append(_note(document, field, "", message))

    def add(self, document: Document, *found: Finding | None) -> None:
        """Record what rules have found, each at its own level. None stands for no finding."""
        by_level = {"error": self.findings, "warning": self.warnings, "skipped": self.skipped}
        for field, reason, message, level in filter(None, found):
            by_level[level].append(_note(document, field, str(reason), message))

    def as_json(self) -> str:
        """Give every note, by file and line."""
        lists = {"findings": self.findings, "warnings": self.warnings, "skipped": self.skipped}
        notes = {key: [note._asdict() for note in _in_order(of)] for key, of in lists.items()}
        notes["plan"] = [note._asdict() for note in self.planned]
        counts = {"checked": len(self.checked), "passedOver": self._total - len(self.checked)}
        return json.dumps(notes | counts, indent=2) + "\n"

    def as_text(self) -> str:
        """Give skipped checks, those with one cause as one line, then the rest, then the sums."""
        by_cause: dict[str, list[Note]] = defaultdict(list)
        for note in _in_order(self.skipped):
            by_cause[note.message].append(note)
        lines = [
            first.text("skipped") + (f" (and {len(others)} more like it)" if others else "")
            for first, *others in by_cause.values()
        ]
        lines += (note.text("warning") for note in _in_order(self.warnings))
        lines += (note.text("error") for note in _in_order(self.findings))
        lines += (note.text("plan") for note in self.planned)
        sums = [counted(len(self.findings), "finding")]
        sums += [counted(len(self.planned), "planned change")] if self.planned else []
        sums += [counted(len(self.warnings), "warning")] if self.warnings else []
        sums += [f"{counted(len(self.skipped), 'check')} skipped"] if self.skipped else []
        summary = f"Checked {counted(len(self.checked), 'object')}: {', '.join(sums)}."
        if others_count := self._total - len(self.checked):
            summary += f" Passed over {counted(others_count, 'other object')}."
        return "\n".join([*lines, summary, ""])


def names_of(document: Document) -> tuple[str, str]:
    """Give the namespace and the name, each empty unless the document has text for it."""
    metadata = document.obj.get("metadata")
    namespace, name = (
        value if isinstance(metadata, dict) and isinstance(value := metadata.get(key), str) else ""
        for key in ("namespace", "name")
    )
    return namespace[:_MAX_NAME], name[:_MAX_NAME]


def _note(document: Document, field: str, reason: str, message: str) -> Note:
    place, kind = (document.file, document.line_of(field)), document.obj["kind"][:_MAX_NAME]
    return Note(*place, kind, *names_of(document), field, reason, message)


def _in_order(notes: list[Note]) -> list[Note]:
    return sorted(dict.fromkeys(notes), key=lambda note: (note.file, note.line))
